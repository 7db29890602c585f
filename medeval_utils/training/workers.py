"""Independent jobs, such as seeds and folds, side by side in worker processes.

A small network keeps one core busy, but not two. So each job gets one thread, and its result is
the same whichever process carries it out.
"""

import copyreg
import io
import pickle
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, nullcontext
from pkgutil import resolve_name
from typing import Any, NamedTuple

import torch
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from medeval_utils.loaders.progress import announce, held_back, progress
from medeval_utils.training.heads import on_one_thread
from medeval_utils.training.trainer import Trainer

MOST_BY_DEFAULT = 8  # each worker loads torch

# joblib takes a function that uses torch and any name `classes` to need this pseudo-module.
copyreg.pickle(type(torch.classes), lambda _: (resolve_name, ("torch:classes",)))


class _ResultPickler(pickle.Pickler):
    """Refers to a notebook's classes by name.

    joblib would send their code back, and replace their methods with copies that no longer follow
    the notebook's later edits.
    """

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and value.__module__ == "__main__":
            return resolve_name, (f"__main__:{value.__qualname__}",)
        return NotImplemented


class _Reply(NamedTuple):
    result: bytes
    lines: list[str]  # that the job announced or printed


@contextmanager
def _on_one_core() -> Iterator[None]:
    with on_one_thread(), threadpool_limits(1, "blas"):
        yield


def _in_worker(trainer: Trainer, labels: tuple, job: Callable[[], object]) -> _Reply:
    trainer.reseed(*labels)
    with _on_one_core(), held_back() as printed:
        result = job()
    content = io.BytesIO()
    _ResultPickler(content).dump(result)
    lines = printed.getvalue().splitlines()
    return _Reply(content.getvalue(), lines)


def worker_count(trainer: Trainer, asked: int | None) -> int:
    """A GPU, or the processes of torchrun, take the jobs one after another."""
    if trainer.device.type != "cpu" or trainer.processes > 1:
        return 0
    return asked or min(torch.get_num_threads(), cpu_count(), MOST_BY_DEFAULT)


class Pool:
    """Carries out jobs in `workers` processes. With 0, this process does, on all its threads."""

    def __init__(self, trainer: Trainer, workers: int = 0) -> None:
        self.trainer = trainer
        self.workers = workers

    def run[Key, Result](
        self, label: str, jobs: Mapping[Key, Callable[[], Result]]
    ) -> dict[Key, Result]:
        """Each job's result, under its key. A job must change nothing that it was given.

        Each job has a random stream of its own, named by `label` and its key.
        """
        results: dict[Key, Result] = {}
        with progress(None, label, total=len(jobs)) as bar:
            for key, result in self._results(label, jobs):
                results[key] = result
                bar.update()
        self.trainer.reseed(label, "after")
        return results

    def _results(self, label: str, jobs: Mapping[Any, Callable]) -> Iterator[tuple[Any, Any]]:
        waiting = dict(jobs)
        if self.workers > 1:
            try:
                for key, result in zip(jobs, self._by_workers(label, jobs), strict=True):
                    del waiting[key]
                    yield key, result
            except (BrokenExecutor, pickle.PicklingError) as error:
                cause = str(error).partition("\n")[0]
                announce(f"The workers failed, so one process goes on to the same results. {cause}")
                self.workers = 1
        for key, job in waiting.items():
            self.trainer.reseed(label, key)
            with _on_one_core() if self.workers else nullcontext():
                result = job()
            yield key, result

    def _by_workers(self, label: str, jobs: Mapping[Any, Callable]) -> Iterator[Any]:
        calls = [delayed(_in_worker)(self.trainer, (label, key), job) for key, job in jobs.items()]
        for reply in Parallel(self.workers, return_as="generator")(calls):
            announce(*reply.lines)
            yield pickle.loads(reply.result)
