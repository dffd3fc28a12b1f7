"""The likelihood method: latent families fitted through a measurement model, and averaged by their evidence."""
