"""Telling the user how each field was read."""

import shlex

from streamtree.base.escape import printable
from streamtree.fields.features import Finding

_HEADINGS = {"numeric": "numeric", "nominal": "nominal", "time": "time (as time, hour, weekday)"}
# Names on one line, and lines of remarks, before the rest are only counted.
_LISTED = 40
_NAME_LENGTH = 60


def describe(findings: list[Finding]) -> list[str]:
    lines = []
    for kind, heading in _HEADINGS.items():
        if names := [finding.name for finding in findings if finding.kind == kind]:
            lines.append(f"{heading}: {listed(names)}")
    remarks = []
    for finding in findings:
        name = _short(finding.name)
        if finding.remark:
            remarks.append(f"{name} ({finding.kind}): {finding.remark}")
        if finding.looks_like_id:
            flag = shlex.quote(name)
            remarks.append(
                f"{name} looks like an id; leave it out with --id {flag} or --ignore {flag}"
            )
    return lines + remarks[:_LISTED]


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(map(_short, names[:_LISTED])) + more


def _short(name: str) -> str:
    return printable(name if len(name) <= _NAME_LENGTH else name[:_NAME_LENGTH] + "...")
