# Train the model of `echocrete estimate`, as shipped; or, with field.labels, adapt it to your own scans.
field: {only: true}
