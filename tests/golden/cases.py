"""Commands whose whole output is kept here, so that a review shows every change that a user would see."""

import pathlib

from support import product

FOLDER = pathlib.Path(__file__).parent
DDP = "nsys/ddp.rank0.sqlite.xz nsys/ddp.rank1.sqlite.xz"
CASES = {
    **{
        f"analyze_{job}.txt": f"analyze nsys/{job}.sqlite.xz"
        for job in ("healthy", "loader", "launch", "sync", "pageable", "allocator", "fp32", "one_block")
    },
    "analyze_ddp.txt": f"analyze {DDP}",
    "analyze_straggler.txt": f"analyze {DDP.replace('ddp', 'ddp_straggler')}",
    "analyze_kernels.txt": "analyze --kernels nsys/bandwidth.sqlite.xz",
    "analyze_steps.txt": "analyze --steps nsys/loader_fixed.sqlite.xz",
    "analyze_format1_monitor.txt": "analyze own/format1_monitor.sqlite.xz",
    "analyze_photos.txt": "analyze own/photos.sqlite.xz",
    "analyze_format1_trace.json": "analyze --json own/format1_trace.sqlite.xz",
    "compare_faster.txt": "compare nsys/loader.sqlite.xz nsys/loader_fixed.sqlite.xz",
    "compare_slower.md": "compare --format markdown nsys/launch_fixed.sqlite.xz nsys/launch.sqlite.xz",
    "export_steps.csv": "export --format csv nsys/pageable.sqlite.xz",
    "export_stacks.folded": "export --format folded nsys/bandwidth.sqlite.xz",
    "stats_ddp.txt": f"stats --report all --top 3 {DDP}",
}


def output_of(case):
    return product.stepscope(*CASES[case].split(), cwd=product.DATA, TZ="UTC", COLUMNS=100).stdout
