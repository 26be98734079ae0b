# The full study: 1.5 m slabs with continuous labels, our model at length, and every baseline and ablation.
study: {train: 200, validation: 40, calibration: 300, test: 300, transfer: 48}
specimens: {length_m: 1.5, cell_m: 0.00044, sections_per_packing: 1}
splits:
  train:
    specimens: {cell_m: 0.00088, sections_per_packing: 6}
    position_step_m: 0.03
  validation:
    specimens: {cell_m: 0.00088, sections_per_packing: 6}
  transfer:
    specimens: {mixes: [material-1, material-2, material-3, material-4]}
radar: {first_position_m: 0.025, last_position_m: 1.475, position_step_m: 0.01, window_ns: 10}
probes: {outside: 20, gprmax: 100, length_m: 0.3}
instrument: {jitter_ps: 0, ringing: 0}
traces: {step_ps: 64}
training:
  model: {epochs: 80, traces_per_epoch: 200000, batch: 1500, width: 160}
  denoisers: [{name: swin-unet, width: 16}, wavelet, dncnn, ffdnet, rednet]
  regressors:
    - matched
    - ann
    - lstm
    - deep-encoder
    - wave-transformer
    - swin
    - {name: scunet, width: 16}
    - {name: mca-scunet, width: 16}
    - paper
    - ablation-2
    - ablation-3
    - ablation-4
    - ablation-5
    - ablation-6
  rivals:
    epochs: 5
    traces_per_epoch: 20000
    batch: 200
    optimiser: muon
    learning_rates: [0.003, 0.01, 0.03]
    trial_share: 0.1
