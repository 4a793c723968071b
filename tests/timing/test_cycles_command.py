import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from tinysec.cli import main
from tinysec.run import process, qemu, renode, toolchain
from tinysec.support.errors import TinysecError

WORK = """
int semihost(int, const void *);
volatile int data[8];
__attribute__((noipa)) int work(int n) { int s = 0; while (n--) s += data[n & 7] * n; return s; }
__attribute__((used)) void idle(void) {}
"""


def cycles(path, *options, function="work"):
    return CliRunner().invoke(main, ["cycles", str(path), "--function", function, *options])


def failure(path, *options, **keywords):
    result = cycles(path, *options, **keywords)
    assert (result.exit_code, result.stdout) == (1, "")
    assert isinstance(result.exception, SystemExit)
    return result.stderr


@pytest.fixture(scope="module")
def good(link):
    return link(c=WORK + 'int main(void) { work(10); work(20); semihost(4, "hello"); return 0; }')


@pytest.fixture(scope="module")
def endless(link):
    return link(c=WORK + "int main(void) { for (;;) work(1000); }")


def test_json_has_each_call(good, tmp_path):
    awkward = shutil.copy(good, tmp_path / "a, b=c.elf")
    result = cycles(awkward, "--json")
    report = json.loads(result.stdout)
    first, second = report["calls"]
    assert (report["source"], report["memory"]) == ("modelled", "tcm")
    assert 0 < first["instructions"] < second["instructions"] < 2 * second["cycles"]
    assert "hello" in result.stderr


def test_the_listing_names_each_stall(good):
    output = cycles(good, "--listing", "--memory", "board").stdout
    assert "modelled cycles" in output
    assert any("mla" in line and "waits for operand" in line for line in output.splitlines())


def test_a_missing_or_unused_symbol(good):
    assert "no symbol wrok. Similar names: work" in failure(good, function="wrok")
    assert "data in" in failure(good, function="data")
    assert "never called idle" in failure(good, function="idle")


def test_files_that_are_no_cortex_m_program(good, link, tmp_path):
    assert "stripped" in failure(link("-s", c="int main(void) {}"))
    assert "not for a Cortex-M7" in failure(toolchain.require("cmake")) or sys.platform != "linux"
    elsewhere = link("-Wl,-Ttext=0x10000000", c=WORK + "int main(void) {}")
    assert "not linked for QEMU" in failure(elsewhere)
    for size in (0, 60, 3000):
        (tmp_path / "cut.elf").write_bytes(good.read_bytes()[:size])
        assert "not a complete ELF" in failure(tmp_path / "cut.elf")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("*(volatile int *)0xF0000000 = 1;", r"faulted at 0x"),
        ("__builtin_trap();", "(main+"),
        ('__asm__ volatile("movs r0, #0; mvn r0, r0; mov sp, r0; push {r0}");', "faulted"),
        ("for (;;);", "stuck in an empty loop"),
    ],
)
def test_a_program_that_goes_wrong(link, body, message):
    assert message in failure(link(c=WORK + f"int main(void) {{ work(3); {body} }}"))


def test_a_program_that_never_ends(endless):
    assert "did not end within 0.5 s" in failure(endless, "--timeout", "0.5")
    assert len(json.loads(cycles(endless, "--calls", "3", "--json").stdout)["calls"]) == 3


def test_firmware_linked_for_the_board_runs_on_renode(link):
    try:
        renode.find()
    except TinysecError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    source = WORK + "int main(void) { work(10); work(20); for (;;); }"
    firmware = link("-Wl,-Ttext=0x08000000", c=source)
    on_renode = json.loads(cycles(firmware, "--json").stdout)
    on_qemu = json.loads(
        cycles(link(c=source), "--calls", "2", "--memory", "board", "--json").stdout
    )
    assert (on_renode["emulator"], on_renode["memory"]) == ("renode", "board")
    assert on_renode["calls"] == on_qemu["calls"]


def test_semihosting_reaches_no_file_and_runs_no_command(link, tmp_path):
    kept = tmp_path / "kept"
    kept.write_text("private")
    path = link(
        c=WORK
        + f"""
        #define TEXT(text) (int)text, sizeof text - 1
        int main(void) {{
            int reading[] = {{(int)"{kept}", 0, sizeof "{kept}" - 1}};
            int writing[] = {{(int)"{kept}2", 4, sizeof "{kept}2" - 1}};
            int removing[] = {{TEXT("{kept}")}}, renaming[] = {{TEXT("{kept}"), TEXT("{kept}3")}};
            int running[] = {{TEXT("touch {kept}4")}};
            work(1);
            return (semihost(1, reading) != -1) + (semihost(1, writing) != -1)
                + !semihost(14, removing) + !semihost(15, renaming) + !semihost(18, running);
        }}"""
    )
    result = cycles(path)
    assert result.exit_code == 0 and "exit status" not in result.stderr
    assert list(tmp_path.iterdir()) == [kept] and kept.read_text() == "private"


def test_newlibs_printf_reaches_the_console(link):
    source = """#include <stdio.h>
        void initialise_monitor_handles(void);
        int main(void) { initialise_monitor_handles(); printf("%d%3000s|\\n", work(1), "."); }"""
    result = cycles(link("-lc", "-lrdimon", c=WORK + source))
    assert f"0{'.':>3000}|" in result.stderr


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_process_behind(require, tmp_path, ending):
    require("ps")
    tool = "sleep 600 & echo $! > draft; mv draft pid; wait"
    script = f"from tinysec.run.process import run; run(['sh', '-c', {tool!r}], what='x')"
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {script}"
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, env=env) as parent:
        wait_until((tmp_path / "pid").exists)
        parent.send_signal(ending)
    wait_until(lambda: not is_running(int((tmp_path / "pid").read_text())))


def test_a_tool_that_fails_hangs_or_is_missing(monkeypatch, tmp_path):
    with pytest.raises(TinysecError, match=r"(?s)Step failed \(exit status 3\).*why"):
        process.run(["sh", "-c", "echo why >&2; exit 3"], what="Step")
    with pytest.raises(TinysecError, match=r"Step did not end within 0\.1 s"):
        process.run(["sleep", "600"], what="Step", timeout=0.1)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(TinysecError, match=r"qemu-system-arm, which .* install qemu"):
        toolchain.require("qemu-system-arm")


def test_each_qemu_gets_its_own_plugin_interface(require):
    require("cc")
    releases = [
        "7.2.22",
        "8.2.2",
        "9.0.0",
        "9.1.3",
        "10.0.2",
        "10.2.0",
        "11.0.1",
        "11.1.0",
        "12.0.0",
    ]
    versions = [qemu.plugin_version(f"QEMU emulator version {r} (Debian)") for r in releases]
    assert versions == [1, 1, 2, 3, 4, 5, 6, 7, 7]
    assert qemu.plugin(7).read_bytes() != qemu.plugin(6).read_bytes()
    with pytest.raises(TinysecError, match=r"7\.2 or later"):
        qemu.plugin_version("QEMU emulator version 6.2.0")
