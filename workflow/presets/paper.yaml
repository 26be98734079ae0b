# The experiment of Materials 18(16) 3766, 2025: four mixes, one trace at each of five frequencies, and its
# networks and training settings. Specimens stay whole in their splits, except in paper-trace-split.
study: {train: 52, validation: 8, calibration: 20, test: 20, batch: 8}
specimens:
  mixes: [material-1, material-2, material-3, material-4]
  length_m: 1.5
  cell_m: 0.00044
  ends: air
  sections_per_packing: 3
radar: {first_position_m: 0.75, last_position_m: 0.75, window_ns: 12}
traces: {step_ps: 64, gate_shots: false}
training:
  model: {epochs: 8, traces_per_epoch: 50000, batch: 500}
  variants: {delay: 0, permittivity: 0, loss: 0, early_gain: 1}
  denoisers: [{name: swin-unet, learning_rate: 0.0001}, wavelet, dncnn, ffdnet, rednet]
  regressors:
    - ann
    - lstm
    - deep-encoder
    - wave-transformer
    - swin
    - {name: scunet, width: 16}
    - {name: mca-scunet, width: 16}
    - {name: paper, learning_rate: 0.0001}
    - {name: ablation-2, learning_rate: 0.0001}
    - {name: ablation-3, learning_rate: 0.0001}
    - {name: ablation-4, learning_rate: 0.0001}
    - {name: ablation-5, learning_rate: 0.0001}
    - {name: ablation-6, learning_rate: 0.0001}
    - {name: paper-label-leak, learning_rate: 0.0001}
    - {name: paper-trace-split, learning_rate: 0.0001}
  rivals:
    inputs: [recorded, companion, denoised]
    epochs: 40
    traces_per_epoch: null
    batch: 16
    optimiser: paper
    learning_rates: [0.0001, 0.001]
    trial_share: 0.05
