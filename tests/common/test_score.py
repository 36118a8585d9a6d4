from baconian.common.score import return_as_text


def test_a_return_shows_its_digits_in_any_unit():
    shown = map(return_as_text, (0, 0.0321, -2.5e-7, 0.5, 500, -1234.567))
    assert list(shown) == ["0.00", "0.0321", "-2.50e-07", "0.500", "500.00", "-1234.57"]
