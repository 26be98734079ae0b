# Every stage at the smallest size that exercises it, on either engine. Its scores mean nothing.
interval_level: 0.75
study: {train: 4, validation: 1, calibration: 3, test: 2, batch: 4}
specimens: {length_m: 0.2, thickness_m: [0.04, 0.06], cell_m: 0.002, sections_per_packing: 2}
radar: {frequencies_ghz: [0.8, 1.2], first_position_m: 0.08, position_step_m: 0.06, window_ns: 6}
probes: {outside: 1}
training:
  model: {epochs: 4, traces_per_epoch: 2000, batch: 100, width: 16}
  evidence: {prototypes: 3}
  denoisers: [{name: swin-unet, width: 4}]
  rivals: {epochs: 4, traces_per_epoch: 100, batch: 16}
