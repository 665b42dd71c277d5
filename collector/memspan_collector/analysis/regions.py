"""Places that contain cities: living in one is no correction of living in a city."""

_NAMES = """
Africa, America, Asia, Europe, Scandinavia, Bay Area, Midwest, Silicon Valley, East Coast,
West Coast, Argentina, Australia, Austria, Bangladesh, Belgium, Brazil, Canada, Chile, China,
Colombia, Czechia, Denmark, Egypt, England, Ethiopia, Finland, France, Germany, Ghana, Greece,
Hungary, India, Indonesia, Iran, Ireland, Israel, Italy, Japan, Kenya, Korea, South Korea,
Malaysia, Mexico, Morocco, Netherlands, New Zealand, Nigeria, Norway, Pakistan, Peru, Philippines,
Poland, Portugal, Romania, Russia, Saudi Arabia, Scotland, South Africa, Spain, Sweden,
Switzerland, Taiwan, Thailand, Turkey, UAE, UK, Ukraine, United Kingdom, United States, US, USA,
Vietnam, Wales, Alberta, British Columbia, Ontario, Quebec, Bavaria, Alabama, Alaska, Arizona,
Arkansas, California, Colorado, Connecticut, Delaware, Florida, Georgia, Hawaii, Idaho, Illinois,
Indiana, Iowa, Kansas, Kentucky, Louisiana, Maine, Maryland, Massachusetts, Michigan, Minnesota,
Mississippi, Missouri, Montana, Nebraska, Nevada, New Hampshire, New Jersey, New Mexico,
North Carolina, North Dakota, Ohio, Oklahoma, Oregon, Pennsylvania, Rhode Island, South Carolina,
South Dakota, Tennessee, Texas, Utah, Vermont, Virginia, West Virginia, Wisconsin, Wyoming
"""
REGIONS = [name.strip() for name in _NAMES.split(",")]
