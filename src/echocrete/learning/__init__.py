"""The denoiser and the evidential regressor."""
