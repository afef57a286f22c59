"""Pauses in stacks of many shapes, and prints them as Python sees them. Then it runs two chains in turn.

Usage: stacks.py [ROUNDS_OF_CHAINS]
"""

import asyncio
import json
import sys
import threading
import time
import timeit

import sampler
import simgpu

paused = []


def own_stack():
    frame, frames = sys._getframe(1), []
    while frame:
        code = frame.f_code
        frames.insert(0, (code.co_filename, getattr(code, "co_qualname", code.co_name), frame.f_lineno))
        frame = frame.f_back
    return frames


def nap():
    paused.append((own_stack(), time.sleep(0.003))[0])


def pause():
    sampler.repeat(nap, 12)


def generator():
    yield from (pause() for _ in range(1))


async def coroutine(depth):
    await asyncio.sleep(0)
    await coroutine(depth - 1) if depth else pause()


class Dataset:
    def __init__(self, wait):
        if wait:
            pause()

    def __getitem__(self, index):
        try:
            raise IndexError
        except IndexError:
            return [pause() for _ in range(1)]


def recurse(depth):
    return recurse(depth - 1) if depth else pause()


def shapes():
    pause()
    list(generator())
    asyncio.run(coroutine(3))
    for wait in [False] * 200 + [True]:  # Python specializes a call that it has made often.
        dataset = Dataset(wait)
    dataset[0]
    recurse(600)
    sorted([1], key=lambda _: pause())
    for name in ("größe", "размер", "尺寸", "𠀀"):
        exec(compile(f"def {name}():\n  pause()\n{name}()", f"/data/{name}\t.py", "exec"), {"pause": pause})
    far_and_back = (
        "x = [\n" + "len(''),\n\n\n" * 3000 + "pause(\n\n)]\nfor _ in 'a':\n" + "\n" * 500 + " pause()"
    )
    exec(compile(far_and_back, "long.py", "exec"))


def chain(letter):
    """Ten functions, such as a0 to a9, of which each calls the next. The last takes 20 us."""
    spins = round(20e-6 / min(timeit.repeat("for _ in range(1000): pass", number=1, repeat=20)) * 1000)
    source = "".join(f"def {letter}{n}(): {letter}{n + 1}()\n" for n in range(9))
    names = {}
    exec(compile(f"{source}def {letter}9():\n for _ in range({spins}): pass", "chains.py", "exec"), names)
    return names[f"{letter}0"]


def alternate(a0, b0):
    for _ in range(200):
        a0()
        b0()


def on_a_thread():
    simgpu.launch("first", 1)
    shapes()


# In a free-threaded build, every thread but the first runs a copy of the bytecode.
(thread := threading.Thread(target=on_a_thread)).start()
thread.join()
shapes()
print(json.dumps(list({str(stack): stack for stack in paused}.values())))
chains = chain("a"), chain("b")
sampler.repeat(lambda: alternate(*chains), int(sys.argv[1]) if sys.argv[1:] else 600)
