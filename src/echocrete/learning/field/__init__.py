"""Train, adapt and export the model that reads an engineer's air-coupled scans."""
