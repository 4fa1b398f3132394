"""What the Python API refuses."""

import pytest

import rtarray


@pytest.mark.parametrize("samples", [[[0.0] * 6], bytes(12), None])
def test_samples_that_are_no_array(samples):
    with pytest.raises(rtarray.InputError, match="give a NumPy array"):
        rtarray.Transcriber("linear6").push(samples)


@pytest.mark.parametrize("rate", ["16000", None])
def test_a_rate_that_is_no_number(rate):
    with pytest.raises(rtarray.InputError, match="give a number"):
        rtarray.Transcriber("linear6", rate)
