"""The ways in which people spell a day."""

import re
from datetime import date

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

# English, then what German, Dutch, French, Spanish, Italian and Portuguese add.
_MONTH_NAMES = (
    "january januar januari janvier enero gennaio janeiro",
    "february februar februari février febrero febbraio fevereiro",
    "march märz mrz maart mrt mars marzo março",
    "april avril abril aprile",
    "may mai mei mayo maggio maio",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august augustus août agosto",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
_FILLER = re.compile(
    r"(?<=\d)(st|nd|rd|th|er)\b|\b(of|de|at)\b|[年月日]"
    r"|\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b"
)
_PERIOD = re.compile(r"(\d{4})[- ]?([qw])(\d\d?)")
_LONGEST = 60
_EPOCH = date(1970, 1, 1).toordinal()


def readings(text: str) -> dict[str, int]:
    """Return the days since 1970 that lower-case `text` means under each of `ORDERS` it fits.

    A spelling that leaves no doubt fits them all. A month, quarter or week means its first day.
    """
    if len(text) > _LONGEST:
        return {}
    found = {}
    for order, (year, month, day) in _candidates(text).items():
        if len(year) in (2, 4) and len(month) <= 2 and len(day) <= 2:
            century = 0 if len(year) == 4 else 1900 if year >= "69" else 2000  # As POSIX has it.
            try:
                found[order] = date(century + int(year), int(month), int(day)).toordinal() - _EPOCH
            except ValueError:
                continue
    return found


def _candidates(text: str) -> dict[str, tuple[str, str, str]]:
    if period := _PERIOD.fullmatch(text):
        return _certain(*_start_of(int(period[1]), period[2], int(period[3])))
    words = re.split(r"[-/.,\s]+", _FILLER.sub(" ", text).strip(" ,.:"))
    if len(words) == 1:  # As in 20240131 and 31jan2024.
        packed = re.fullmatch(r"(\d{4})(\d\d)(\d\d)|(\d\d?)([a-z]{3})(\d{4})", words[0])
        words = [part for part in packed.groups() if part] if packed else []
    numbers = [word for word in words if word.isdecimal()]
    months = [str(_MONTHS[word]) for word in words if word in _MONTHS]
    if len(numbers) + len(months) < len(words) or len(months) > 1 or len(words) not in (2, 3):
        return {}
    if len(words) == 2:
        month, year = sorted([*months, *numbers], key=len)
        return _certain(year, month, "1") if len(year) == 4 else {}
    if months:
        day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
        return _certain(year, months[0], day)
    first, second, third = numbers
    if len(first) == 4:
        return _certain(first, second, third)
    candidates = {"dmy": (third, second, first)}
    if "." not in text:  # Those who write points put the day first.
        candidates["mdy"] = (third, first, second)
    if "-" in text:
        candidates["ymd"] = (first, second, third)
    return candidates


def _certain(year: str, month: str, day: str) -> dict[str, tuple[str, str, str]]:
    return dict.fromkeys(ORDERS, (year, month, day))


def _start_of(year: int, unit: str, number: int) -> list[str]:
    try:
        first = (
            date.fromisocalendar(year, number, 1) if unit == "w" else date(year, 3 * number - 2, 1)
        )
    except ValueError:
        return ["", "", ""]
    return first.isoformat().split("-")
