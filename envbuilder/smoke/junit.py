"""Smoke reports as JUnit XML, for CI servers."""

import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from envbuilder.smoke.report import CheckResult, SmokeReport

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # logs hold colour codes


def junit_xml(reports: Mapping[str, SmokeReport]) -> str:
    """Render smoke reports as JUnit XML, with one test suite for each, named by its key."""
    root = Element("testsuites")
    for name, report in reports.items():
        checks = list(report.checks)
        if report.lacks_gpu:
            checks.append(CheckResult(name="require-gpu", status="failed", detail=report.verdict))
        statuses = [check.status for check in checks]
        suite = SubElement(
            root,
            "testsuite",
            name=name,
            tests=str(len(checks)),
            failures=str(statuses.count("failed")),
            errors="0",
            skipped=str(statuses.count("skipped")),
            time=f"{sum(check.seconds for check in checks):.2f}",
        )
        SubElement(SubElement(suite, "properties"), "property", name="verdict", value=report.verdict)
        for check in checks:
            case = SubElement(
                suite, "testcase", classname=name, name=check.label, time=f"{check.seconds:.2f}"
            )
            if check.status == "failed":
                text = "\n".join(filter(None, (check.remedy, check.log)))
                SubElement(case, "failure", message=check.detail).text = text
            elif check.status == "skipped":
                SubElement(case, "skipped", message=check.detail)
            else:
                SubElement(case, "system-out").text = check.detail
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{_NOT_XML.sub("", tostring(root, encoding="unicode"))}\n'
