"""The methods of Woods et al., Chantas et al. and Tang, as published."""
