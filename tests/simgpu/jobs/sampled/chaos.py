"""Does what could trip a sampler up, checks its own results, and ends with threads still running.

Usage: chaos.py ROUNDS return|exec|_exit [--sanitized]

--sanitized leaves out what a sanitizer cannot bear in any job with threads. Its runtime can hang in a forked
child, on a lock of its own. And it reports the job's replacing of another thread's descriptor as a race.
"""

import os
import subprocess
import sys
import threading

import sampler
import simgpu

turns = iter(range(10**9))


def recurse(depth):
    return recurse(depth - 1) + 1 if depth else 0


def short_thread(results):
    simgpu.launch("kernel", 1)
    results.append(recurse(500))


def dying_threads():
    results = []
    threads = [threading.Thread(target=short_thread, args=[results]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [500] * 4


def children():
    if sanitized:
        assert os.waitstatus_to_exitcode(os.waitpid(os.posix_spawnp("true", ["true"], {}), 0)[1]) == 0
        return
    if (child := os.fork()) == 0:
        os._exit(recurse(7))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    assert subprocess.check_output(["echo", "child"]) == b"child\n"


def made_code(parity):
    """Each has the same size as the last, and so mostly its address."""
    name = f"{parity}_{next(turns):09}"
    names = {}
    exec(compile(f"def {name}(): return sum(range(20000))\nresult = {name}()", name, "exec"), names)
    assert names["result"] == 199990000
    names.clear()


def even():
    made_code("ev")


def odd():
    made_code("od")


def turn():
    dying_threads()
    children()
    for _ in range(10):
        even()
        odd()
    simgpu.launch("kernel", 1)


def take_the_samplers_descriptors():
    """As a job does that closes all descriptors and then opens files. Gives those that it now has."""
    with open("own", "wb") as file:
        file.write(bytes(range(256)))
    taken = []
    for number in map(int, os.listdir("/proc/self/fd")):
        if os.path.realpath(f"/proc/self/fd/{number}").endswith(f"/proc/{os.getpid()}/mem"):
            os.dup2(own := os.open("own", os.O_RDONLY), number)
            os.close(own)
            taken.append(number)
    assert taken, "the sampler has its memory file open"
    return taken


def last_turn():
    turn()


def for_ever():
    while True:
        recurse(300)


rounds, ending, sanitized = int(sys.argv[1]), sys.argv[2], "--sanitized" in sys.argv
simgpu.launch("kernel", 1)
sampler.repeat(turn, rounds // 3)
sampler.kill_on_process_vm_readv()
taken = [] if sanitized else take_the_samplers_descriptors()
sampler.repeat(turn, rounds // 3)
sampler.repeat(last_turn, rounds // 3)
assert all(os.read(number, 999) == bytes(range(256)) for number in taken)
print(f"results=right rounds={sampler.rounds()}", flush=True)
threading.Thread(target=for_ever, daemon=True).start()
if ending == "exec":
    os.execvp("true", ["true"])
if ending == "_exit":
    os._exit(0)
