"""Tells large places from cities, so that "lives in Spain" does not correct "lives in Madrid"."""

import functools

from memspan_collector.history import claims

_AREAS = """
Africa, America, Asia, Europe, Scandinavia, Bay Area, Midwest, Silicon Valley, East Coast,
West Coast
"""
_COUNTRIES = """
Argentina, Australia, Austria, Bangladesh, Belgium, Brazil, Canada, Chile, China, Colombia,
Czechia, Denmark, Egypt, England, Ethiopia, Finland, France, Germany, Ghana, Greece, Hungary,
India, Indonesia, Iran, Ireland, Israel, Italy, Japan, Kenya, Korea, South Korea, Malaysia,
Mexico, Morocco, Netherlands, New Zealand, Nigeria, Norway, Pakistan, Peru, Philippines, Poland,
Portugal, Romania, Russia, Saudi Arabia, Scotland, South Africa, Spain, Sweden, Switzerland,
Taiwan, Thailand, Turkey, UAE, UK, Ukraine, United Kingdom, United States, US, USA, Vietnam, Wales
"""
_STATES = """
Alberta, British Columbia, Ontario, Quebec, Bavaria, Alabama, Alaska, Arizona, Arkansas,
California, Colorado, Connecticut, Delaware, Florida, Georgia, Hawaii, Idaho, Illinois, Indiana,
Iowa, Kansas, Kentucky, Louisiana, Maine, Maryland, Massachusetts, Michigan, Minnesota,
Mississippi, Missouri, Montana, Nebraska, Nevada, New Hampshire, New Jersey, New Mexico,
North Carolina, North Dakota, Ohio, Oklahoma, Oregon, Pennsylvania, Rhode Island, South Carolina,
South Dakota, Tennessee, Texas, Utah, Vermont, Virginia, West Virginia, Wisconsin, Wyoming
"""


def size_of(place: str) -> str:
    """Return area, country, state or city for a place's English name. Unlisted names are cities."""
    return _sizes().get(claims.claim(place).order, "city")


@functools.cache
def _sizes() -> dict[tuple[str, ...], str]:
    listed = {"area": _AREAS, "country": _COUNTRIES, "state": _STATES}
    return {claims.claim(n).order: size for size, names in listed.items() for n in names.split(",")}
