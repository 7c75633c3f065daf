from ..steps import Step


def estimate_psf(frames, calibration, survey):
    yield Step("Estimating the blur", 1)
    return calibration.psf
