import random
from decimal import Decimal

import pytest

from punica_evals_tui.engines.numbers import last_number

READINGS = {
    r"\boxed{7{,}250}": "7250",
    r"-\$40": "-40",
    r"\approx-5": "-5",
    "2½ hours": "2.5",
    r"\frac{3}{4}": "0.75",
    "36 m^2": "36",
    r"$36\,\text{m}^{2}$": "36",
    "36 m²": "36",
    "36 m2": "36",
    "9.8 m s⁻²": "9.8",
    "36 m<sup>2</sup>": "36",
    "12 kg of CO₂": "12",
    "12 kg of CO2": "12",
    "7 is x_1": "7",
    r"7\,250": "7250",
    r"7,\!250": "7250",
    r"-\dfrac{1}{2}": "-0.5",
    r"\frac{-1}{2}": "-0.5",
    r"\frac34": "0.75",
    r"2\frac{1}{2}": "2.5",
    r"\frac{1{,}000}{8}": "125",
    "答案是负5": "-5",
    "It is minus 5": "-5",
    "12 500 euros": "12500",
    "In 2024 500 came": "500",
    "2.5 million": "2500000",
    "3万": "30000",
    "5千克": "5",
    "5 km": "5",
    "7M": "7000000",
    "7 Millionen": "7000000",
    "moins 5": "-5",
    "It opened in 1932 [1][2].": "1932",
    "5 apples make it = [7]": "7",
    "Of 5, the answer is [7]": "7",
    "<b>7</b>": "7",
    "3 + 4 = 7": "7",
    "Step 3: 12": "12",
    "3 boxes, so **12**": "12",
    "It was 5\n- 12": "12",
    "Plan a - then 12": "12",
    r"90^\circ": "90",
    r"1.5 \times 10^{3}": "1500",
    "1.5×10⁻³": "0.0015",
    "1.5e3": "1500",
    "2^10": "1024",
    r"3\sqrt{4}": "6",
    "3/4": "0.75",
    "2 1/2": "2.5",
    "2 ½": "2.5",
    "-¾": "-0.75",
    "³⁄₄": "0.75",
    "1/3": repr(1 / 3),
    "on 3/4/2024": "2024",
    "$5/hour": "5",
    "٤٢": "42",
    "١٬٢٥٠٫٥": "1250.5",
    "४२": "42",
    "１，２５０．５": "1250.5",
    "答案是-5": "-5",
    "It is –5": "-5",
    "It is _-5_": "-5",
    "It is -**5**": "-5",
    "-US$40": "-40",
    "$-40": "-40",
    "x = - 5": "-5",
    "negative 5": "-5",
    r"\text{-}5": "-5",
    r"-\$\,40": "-40",
    "1_000": "1000",
    "5–10": "10",
    "the answer—5": "5",
    "- 5": "5",
    "7\u202f250": "7250",
    "7\u00a0250,5": "7250.5",
    "1 000": "1000",
    "1'250": "1250",
    "1,25,000": "125000",
    "1.250,5": "1250.5",
    "1.250.000": "1250000",
    "2,5": "2.5",
    "(3,4)": "4",
    "10,20,30": "30",
    "0.125": "0.125",
    "12 apples. " + "No more digits. " * 100: "12",
    "1" + ",000" * 400: "1e1200",
}


@pytest.mark.parametrize("text", READINGS, ids=lambda text: text[:30])
def test_a_number_is_read_as_a_person_reads_it(text):
    assert last_number(text) == Decimal(READINGS[text])


@pytest.mark.parametrize(
    "text",
    [
        *(r"\boxed{\pm 7}", "+/- 7", r"7\pi", "7x", "3 + 7", "10 - 7", "2 * 7", "10 minus 7"),
        *(r"\frac{x}{7}", r"\frac{7}{x}", "x/7", r"\log 7", "7 + x", "7^n", "10:07", "1万7", "7 and a half", "3 or 7"),
        *("x > 7", r"\geq 7", r"\sqrt[3]{7}", r"\log_2 7", r"\binom{9}{7}", "1.2.7", "2 thousand 7", "7 below zero"),
        *("It is not 7", "It isn't 7."),
    ],
)
def test_a_part_of_an_expression_is_not_read(text):
    assert last_number(text).is_nan()


def written(rng, value):
    whole, _, cents = f"{abs(value):,f}".partition(".")
    text = whole.replace(",", rng.choice([",", "", "{,}", r"\,", "\u202f", "'", r",\!"])) + (cents and f".{cents}")
    zero = rng.choice("000٠۰०０")
    text = "".join(chr(ord(zero) + int(c)) if c.isdigit() else c for c in text)
    sign = rng.choice("-−–") * (value < 0)
    return sign + rng.choice(["", "", "$", r"\$", "€"]) + text


def test_a_number_survives_any_notation_and_surroundings():
    rng = random.Random(1)
    leads = ["", "A: ", "3 boxes of 4, so ", r"x \approx", "2^3 + 1/2 = ", "答案是", "Step 1.\n\n"]
    frames = ["{}", "**{}**", r"\boxed{{{}}}", "({})", r"\({}\)"]
    ends = ["", ".", " m^2", " km².", "%", r"\text{ cm}^{3}", " dollars, in all.", "!\n"]
    for _ in range(3000):
        value = Decimal(rng.randrange(-(10 ** rng.randrange(10)), 10 ** rng.randrange(1, 10))).scaleb(-rng.randrange(4))
        before, after = ("Some words. " * rng.choice([0, 1, 3, 4, 90]) for _ in range(2))
        text = f"{before}{rng.choice(leads)}{rng.choice(frames).format(written(rng, value))}{rng.choice(ends)} {after}"
        assert last_number(text) == value, text


def test_no_text_makes_the_reader_raise():
    rng = random.Random(2)
    pieces = [*"0019.,/^-{}()_ e×√½²⁻₂٤'$", r"\frac", r"\times10^", "999", "\u202f", "000"]
    readings = [last_number("".join(rng.choices(pieces, k=rng.randrange(1, 12)))) for _ in range(10_000)]
    assert all(isinstance(reading, Decimal | None) for reading in readings)
    assert not last_number("1/0").is_finite()
