# The radar study on the four concretes whose spectra are published. Each law describes a whole concrete,
# so the slabs are uniform: all "mortar", with no stone or pores of their own.
study: {train: 150, validation: 20, calibration: 40, test: 40}
specimens: {coarse_share: 0, fine_share: 0, pore_share: 0, length_m: 0.1}
materials:
  mortar: {named: [B1, B2, LFC, ULCC]}
