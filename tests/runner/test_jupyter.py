"""Notebooks opened, run and saved through a real Jupyter server, as JupyterLab does it."""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

import pytest
import websocket

from riskbook.cli.edit import copy_notebook
from riskbook.errors import UserError
from riskbook.reporting.opening import open_chapter

pytestmark = pytest.mark.slow

RUN_ARGUMENTS = ["run", "nodes.yaml", "--out", "results", "--only", "02"]


class JupyterServer:
    def __init__(self, port, token):
        self.address, self.token = f"127.0.0.1:{port}", token

    def send_request(self, method, path, body=None):
        content = None if body is None else json.dumps(body).encode()
        request = Request(
            f"http://{self.address}/api/{path}", content, {"Authorization": f"token {self.token}"}, method=method
        )
        with build_opener(ProxyHandler({})).open(request, timeout=120) as reply:
            return json.loads(reply.read() or "null")

    @contextmanager
    def open_notebook(self, path):
        session = self.send_request(
            "POST", "sessions", {"path": path, "type": "notebook", "kernel": {"name": "python3"}}
        )
        kernel = f"kernels/{session['kernel']['id']}"
        channel = websocket.create_connection(
            f"ws://{self.address}/api/{kernel}/channels?token={self.token}", timeout=300, http_no_proxy=["*"]
        )
        try:
            yield NotebookSession(self, path, kernel, channel)
        finally:
            channel.close()
            self.send_request("DELETE", f"sessions/{session['id']}")


class NotebookSession:
    def __init__(self, lab, path, kernel, channel):
        self.lab, self.path, self.kernel, self.channel = lab, path, kernel, channel
        self.notebook = lab.send_request("GET", f"contents/{path}?type=notebook")["content"]
        self.cells = [cell for cell in self.notebook["cells"] if cell["cell_type"] == "code"]

    def edit_parameters(self, old, new):
        assert old in self.cells[0]["source"]
        self.cells[0]["source"] = self.cells[0]["source"].replace(old, new)

    def run_code(self, code):
        """Execute `code`, and yield each output message as it arrives."""
        header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "session": "", "version": "5.3"}
        request = {"code": code, "silent": False, "stop_on_error": False}
        self.channel.send(
            json.dumps({"header": header, "parent_header": {}, "metadata": {}, "content": request, "channel": "shell"})
        )
        while True:
            message = json.loads(self.channel.recv())
            if message["parent_header"].get("msg_id") == header["msg_id"] and message["channel"] == "iopub":
                if message["content"].get("execution_state") == "idle":
                    return
                if message["msg_type"] not in ("status", "execute_input"):
                    yield {"output_type": message["msg_type"], **message["content"]}

    def run_all_cells(self):
        all_outputs = []
        for cell in self.cells:
            all_outputs += (outputs := list(self.run_code(cell["source"])))
            shown = [output for output in outputs if output["output_type"] == "display_data"]
            cell["outputs"] = [{name: output[name] for name in ("output_type", "data", "metadata")} for output in shown]
            if any(output["output_type"] == "error" for output in outputs):
                break
        return json.dumps(all_outputs, ensure_ascii=False)

    def save_notebook(self):
        self.notebook["metadata"]["kernelspec"]["display_name"] = "Another name"
        empty = {
            "cell_type": "code",
            "id": uuid.uuid4().hex,
            "source": "",
            "metadata": {},
            "outputs": [],
            "execution_count": None,
        }
        self.notebook["cells"].append(empty)
        self.lab.send_request(
            "PUT", f"contents/{self.path}", {"type": "notebook", "format": "json", "content": self.notebook}
        )


@pytest.fixture(scope="module")
def directory(tmp_path_factory, riskbook, fixture_book, write_study):
    directory = tmp_path_factory.mktemp("lab")
    write_study(directory, "nodes", 1, "title: Axillary nodes\n")
    copy_notebook(directory / "nodes.yaml", "02")
    riskbook(*RUN_ARGUMENTS, cwd=directory).assert_success()
    return directory


@pytest.fixture(scope="module")
def lab(directory, tmp_path_factory):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        lab = JupyterServer(port := listener.getsockname()[1], secrets.token_hex())
    private = dict.fromkeys(
        ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"], str(tmp_path_factory.mktemp("jupyter"))
    )
    options = [
        f"--port={port}",
        "--port-retries=0",
        "--ip=127.0.0.1",
        "--allow-root",
        f"--IdentityProvider.token={lab.token}",
    ]
    command = [sys.executable, "-m", "jupyter_server", *options]
    server = subprocess.Popen(command, cwd=directory, env=os.environ | private, stderr=subprocess.DEVNULL)
    try:
        while server.poll() is None:
            with suppress(OSError):
                socket.create_connection(("127.0.0.1", port)).close()
                break
            time.sleep(0.2)
        yield lab
    finally:
        server.terminate()
        server.wait()


def read_chapter_states(riskbook, directory):
    return re.findall(r"^  \d\d_.*", riskbook("status", directory / "results").assert_success().out, re.M)


def test_executed_notebook_runs_on_its_own_cohort_and_saving_it_changes_nothing(
    lab, directory, riskbook, hash_published_files
):
    before, states = hash_published_files(directory / "results"), read_chapter_states(riskbook, directory)
    with lab.open_notebook("results/notebooks/02_sums.ipynb") as tab:
        tab.edit_parameters("alpha = None", "alpha = 0.2")
        output_text = tab.run_all_cells()
        tab.save_notebook()
    assert (
        "Run by hand on “Axillary" in output_text
        and str(directory / "results") in output_text
        and "were computed" not in output_text
    )
    assert "target of 80%" in output_text and "to 160 rows" in output_text and '"error"' not in output_text
    assert read_chapter_states(riskbook, directory) == states and hash_published_files(directory / "results") != before

    (directory / "results" / "paper.html").unlink()
    command = riskbook(*RUN_ARGUMENTS, cwd=directory).assert_success()
    assert command.executed_chapters == [] and "saved over" in command.out
    now = hash_published_files(directory / "results")
    assert all(now[name] == before[name] for name in ("paper.html", "summary.json", "notebooks/02_sums.ipynb"))
    assert "target of 80%" in next(directory.glob("results/private/scratch/saved/*.ipynb")).read_text()


def test_interactive_parameters_in_a_source_notebook_are_not_published(lab, directory, riskbook, hash_published_files):
    before, states = hash_published_files(directory / "results"), read_chapter_states(riskbook, directory)
    with lab.open_notebook("notebooks/02_sums.ipynb") as tab:
        tab.edit_parameters("alpha = None", "alpha = 5%")
        tab.save_notebook()
        tab.edit_parameters("alpha = 5%", "alpha = 0.05")
        output_text = tab.run_all_cells()
        assert (
            "target of 95%" in output_text
            and str(directory / "results") in output_text
            and '"error"' not in output_text
        )
        assert " fits" in output_text and "text/markdown" in output_text

        [cell] = [cell for cell in tab.cells if 'table("sums"' in cell["source"]]
        assert "Table 2.1." in json.dumps(list(tab.run_code(cell["source"])))

        messages = tab.run_code("import time; print('begun', flush=True); time.sleep(200)")
        next(messages)
        lab.send_request("POST", f"{tab.kernel}/interrupt")
        [error] = [output for output in messages if output["output_type"] == "error"]
        assert error["traceback"] == ["Interrupted. Finished fits are kept; run the cell again to go on."]
        tab.save_notebook()
    assert all(
        part in (directory / "notebooks" / "02_sums.py").read_text() for part in ("alpha = 0.05", "Another name")
    )
    assert read_chapter_states(riskbook, directory) == states
    command = riskbook(*RUN_ARGUMENTS, cwd=directory).assert_success()
    assert (
        command.executed_chapters == []
        and "applies only by hand" in command.out
        and hash_published_files(directory / "results") == before
    )
    assert riskbook(*RUN_ARGUMENTS, "--force", cwd=directory).assert_success().executed_chapters == ["02"]
    assert hash_published_files(directory / "results")["paper.html"] == before["paper.html"]


def test_executed_notebook_without_its_run_raises(tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    with pytest.raises(UserError, match="its study is unknown"):
        open_chapter("02", {"study": None, "out": ".."})
