fem: {device: cuda}
gprmax: {device: cuda}
training: {device: cuda}
