"""Time how soon `simdla run` ends: a small run, and a long one after Ctrl-C.

Times are on the wall clock. Exits with 1 if a target is missed. Run it on an installed, compiled
build, on Linux or macOS.
"""

import signal
import statistics
import subprocess
import sys
import tempfile
import time

RUN = [sys.executable, "-m", "simdla", "run", "potrf", "-b", "1600", "-p", "sirocco-v100", "-n"]
SMALL = [*RUN, "9600"]
MILLION_TASKS = [*RUN, "289600"]
PANDAS = [sys.executable, "-c", "import pandas"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def seconds(command, folder):
    began = time.perf_counter()
    subprocess.run(command, check=True, cwd=folder, **QUIET)
    return time.perf_counter() - began


def meets_start_up(folder, target):
    pairs = [(seconds(SMALL, folder), seconds(PANDAS, folder)) for _ in range(9)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(a / b for a, b in pairs)
    print(
        f"small run: {ours:.2f} s, import pandas {theirs:.2f} s, ratio {ratio:.2f} "
        f"(target: at most {target:g})"
    )
    return ratio <= target


def delay_of_ctrl_c(folder, after):
    """The seconds from the signal to the exit, or None if the run had ended by itself."""

    def listen():  # A shell's background jobs start with the signal ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(MILLION_TASKS, cwd=folder, preexec_fn=listen, **QUIET) as run:
        time.sleep(after)
        began = time.perf_counter()
        run.send_signal(signal.SIGINT)
        status = run.wait()
    return None if status == 0 else time.perf_counter() - began


def meets_ctrl_c(folder, target):
    whole = seconds(MILLION_TASKS, folder)
    shares = (0.03, 0.05, 0.07, 0.1, 0.3, 0.6, 0.8, 0.9, 0.95)
    delays = [delay_of_ctrl_c(folder, share * whole) for share in shares]
    seen = [delay for delay in delays if delay is not None]
    print(
        f"Ctrl-C at {len(seen)} points of a run of {whole:.1f} s: at most {max(seen):.2f} s "
        f"(target: at most {target:g})"
    )
    return max(seen) <= target


def main():
    # In a clone's top folder, Python would import the clone instead of the installed build.
    with tempfile.TemporaryDirectory() as folder:
        met = [meets_start_up(folder, target=1.5), meets_ctrl_c(folder, target=1)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
