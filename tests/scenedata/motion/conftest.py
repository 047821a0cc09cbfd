import pytest

from tests.scenedata.motion.scenes import Recording

RECORDINGS = {
    "2Hz": Recording(2, 0.06),
    "2Hz-detector": Recording(2, 0.12, detector=True),
    "10Hz-detector": Recording(10, 0.15, detector=True),
}


@pytest.fixture(params=RECORDINGS.values(), ids=RECORDINGS)
def how(request):
    return request.param
