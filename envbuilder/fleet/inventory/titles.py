"""Recognise a spreadsheet's columns by their titles, in English or Chinese, or else by the values in their cells."""

import re
from collections.abc import Sequence

from envbuilder.core.errors import BadInput
from envbuilder.host.names import GpuNames

NEEDED = ("node", "gpu", "driver")

# Longer words come first, since a word such as 主机名 contains a shorter one, 名.
_CHINESE = {
    "计算能力|計算能力|算力": "capability",
    "操作系统|作業系統|系统": "os",
    "计算节点|計算節點|节点|節點|结点": "node",
    "主机|主機|服务器|伺服器|计算机|机器|機器": "host",
    "显存大小|显存|顯存": "gpumemory",
    "驱动程序|驅動程式|驱动|驅動": "driver",
    "显示卡|顯示卡|显卡|顯卡|加速卡|计算卡|gpu卡|卡": "gpu",
    "型号|型號|类型|類型|型": "model",
    "数量|數量|个数|张数|数|數": "count",
    "版本号|版本": "version",
    "名称|名稱|名字|名": "name",
    "编号|編號|号": "id",
    "架构|架構": "arch",
    "分区|队列": "partition",
    "列表": "list",
}
# Each field's titles, best first. A column goes to the first field that matches it. So if a sheet has both "model" and
# "gpus", "model" is the GPU and "gpus" is the count.
_TITLES = {
    "node": r"node nodename nodelist hostname host hostnames server nodeid nodes hosts "
    r"(gpu|compute|cluster|slurm)?(node|host|server|machine|computer|worker|instance)s?(names?|list) "
    r"(gpu|compute|cluster|slurm)(node|host|server|machine)s? name (host|server|machine)id "
    r"machine servers|machines|computer|worker|instance",
    "gpu": r"gpumodel gputype gpuname gpuproduct gpu gres accelerator graphicscard "
    r"(nvidia|installed)?(gpu|graphics|video|accelerator)s?(card|model|type|device|sku)s?(name|model|type)? "
    r"card(model|type|name) card model gpus name",
    "count": r"gpucount count numgpus ngpus numberofgpus gpuspernode gpuqty quantity qty "
    r"(gpu|card)s?(num|number|count|quantity) gpus gpu",
    "driver": r"driver driverversion nvidiadriver nvidiadriverversion gpudriver gpudriverversion driverver "
    r"(current|installed)?(nvidia|nv)?(gpu|cuda|graphics|display|kernel)?(drivers?|drv)(version|ver|branch)?",
    "capability": "capability computecapability computecap cc",
    "memory": "gpumemory gpumemorygb vram vramgb memorymib memorytotal",
    "glibc": "glibc glibcversion libc",
    "os": "os operatingsystem",
    "machine": "machine arch cpuarch architecture",
    "features": "features availfeatures",
    "partitions": "partition partitions",
}
_PATTERNS = {field: [re.compile(title) for title in titles.split()] for field, titles in _TITLES.items()}


def columns_of(keys: Sequence[str]) -> dict[str, str]:
    """Map each field to the key of its column. Raises if two columns match a required field (see `NEEDED`) equally well."""
    english = {key: _in_english(key) for key in keys}
    columns: dict[str, str] = {}
    for field, patterns in _PATTERNS.items():
        free = [key for key in english if key not in columns.values()]
        for pattern in patterns:
            if found := [key for key in free if pattern.fullmatch(english[key])]:
                if len(found) > 1 and field in NEEDED:
                    raise ambiguous(field, found)
                columns[field] = found[0]
                break
    return columns


def _in_english(key: str) -> str:
    if key.isascii():
        return key
    for chinese, word in _CHINESE.items():
        key = re.sub(chinese, word, key)
    return re.sub(r"^(\w+)\1$", r"\1", key) if len(key) < 40 else key  # "节点 Node" gives "nodenode"


def holds(field: str, cells: Sequence[str], names: GpuNames) -> bool:
    """Return whether a column's non-empty `cells` can only be values of `field`, which is "gpu" or "driver"."""
    if field == "driver":  # 450 and 450.00 may be watts
        numbers = all(re.fullmatch(r"[3-9][0-9]{2}(\.[0-9]{1,3}){0,2}", cell) for cell in cells)
        return numbers and any(cell.count(".") == 2 for cell in cells)
    return all(names.match(cell, strict=True).models for cell in cells) and any(
        re.search("[A-Za-z]", cell) for cell in cells
    )


def ambiguous(field: str, titles: Sequence[str]) -> BadInput:
    message = f"two columns could be the {field}: {titles[0]} and {titles[1]}"
    return BadInput(message, f"Rename the right column to {field}.", code="unknown-columns")


def not_understood(place: str, titles: Sequence[str], lacking: Sequence[str]) -> BadInput:
    found = ", ".join(repr(title[:40]) for title in titles[:20] if title)
    return BadInput(
        f"{place}: found the columns {found}; needed are node, gpu and driver, "
        f"and no title stands for {' or '.join(lacking)}",
        "Rename the columns, or add a header row such as `node,gpu,driver`.",
        code="unknown-columns",
    )
