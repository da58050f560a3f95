"""The statement of software versions in the Methods."""

import platform

from riskbook.files import get_package_versions
from riskbook.reporting.sentences import format_list


def describe_software(packages: list[str]) -> str:
    """Describe the installed versions of Python and of some packages, in one sentence.

    Parameters
    ----------
    packages : list of str
        The distribution names.
    """
    versions = format_list(f"{name} {version}" for name, version in get_package_versions(packages).items())
    return f"We used Python {platform.python_version()} with {versions}."
