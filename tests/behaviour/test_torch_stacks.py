"""The Python line behind a stall, from torch.profiler's Python events and `Call stack` fields."""

from support.product import analyze, recording
from support.torch_job import GEMM, MAIN, PID, TorchJob


def first_site(path):
    site = analyze(path)["findings"][0]["sites"][0]
    return site["file"].split("/")[-1], site["line"], site["reason"]


def job_that_waits(wait):
    job = TorchJob()
    for step in range(6):
        with job.step(step):
            wait(job)
            job.copy_batch()
            job.launch(GEMM, 2000)
            job.synchronize()
    return job


def sleep_in_dataset(job):
    frames = "train.py(1): <module>", "my (old) data/dataset.py(41): __getitem__", "<built-in function sleep>"
    with job.python(*frames):
        job.now += 10_000


def test_python_events_name_the_line_and_the_reason(tmp_path):
    path = job_that_waits(sleep_in_dataset).save(tmp_path / "t.json")
    assert first_site(path) == ("dataset.py", 41, "sleep")


def test_a_background_thread_that_is_filed_under_the_main_ones_id_is_not_blamed(tmp_path):
    def wait(job):
        with job.python("torch/utils/data/dataloader.py(700): __next__"):
            job.now += 10_000

    job = job_that_waits(wait)
    monitor = {"ph": "X", "cat": "python_function", "name": "monitor.py(60): run", "pid": PID, "tid": MAIN}
    job.events.append(
        {**monitor, "ts": 1e6, "dur": 1e6, "args": {"Python parent id": None, "Python id": 999}}
    )
    sites = analyze(job.save(tmp_path / "t.json"))["findings"][0]["sites"]
    assert sites and not [site for site in sites if "monitor" in site["file"]]


def test_between_two_call_stacks_only_their_common_frames_are_blamed(tmp_path):
    def wait(job):
        for line in (7, 9):
            with job.op("aten::empty", Call_stack=f"data.py({line}): load;train.py(42): <module>"):
                pass
            job.now += 10_000 if line == 7 else 0

    assert first_site(job_that_waits(wait).save(tmp_path / "t.json"))[:2] == ("train.py", 42)


def test_timesformer_names_its_preprocessing():
    assert first_site(recording("torch_profiler/timesformer.json.gz"))[:2] == ("video_classification.py", 129)


def test_the_2021_format_names_the_line_that_reads_the_loader():
    assert first_site(recording("torch_profiler/resnet_no_workers.json.gz"))[:2] == (
        "resnet50_profiler_api.py",
        42,
    )
