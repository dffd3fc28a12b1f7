"""A real JupyterLab under headless Chromium, for tests, benchmarks and screenshots.

with serve() as server, chromium() as browser, Lab(server, browser) as lab:
    lab.open(["%load_ext deconv_lab", "1 + 1"])
    lab.run()
    lab.output(1).screenshot(path="cell.png")
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

TIMEOUT = 60  # Seconds allowed for any one step.

# No news, no update check and no extension index: the server and the page speak to nothing but each other.
_SERVER_OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ServerApp.ip=127.0.0.1",
    "--ServerApp.port=0",
    "--LabApp.expose_app_in_browser=True",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},  # Every cell stays in the page.
}

# JavaScript about the current notebook: whether its kernel is connected and at rest, and the text of its cells.
IDLE = """(kernel => kernel?.connectionStatus === 'connected' && kernel.status === 'idle')(
    jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel)"""
SOURCES = "[...jupyterapp.shell.currentWidget.model.cells].map(cell => cell.sharedModel.getSource())"


def find_chromium():
    """The path of a Chromium or Chrome on PATH, or None."""
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@contextmanager
def chromium():
    """A headless Playwright browser."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        yield browser
        browser.close()


@dataclass(frozen=True)
class Server:
    url: str
    token: str
    root: Path
    settings: Path
    config: Path
    data: Path

    def workspace(self, name):
        """The address of a JupyterLab workspace. Settings go back to their defaults."""
        shutil.rmtree(self.settings)
        for plugin, values in _SETTINGS.items():
            path = self.settings / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
        return f"{self.url}lab/workspaces/{name}?token={self.token}"


@contextmanager
def serve(python=sys.executable):
    """JupyterLab on a free loopback port, with all its files and state in a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="deconv-lab-") as folder:
        home, token = Path(folder), secrets.token_hex(16)
        folders = {
            "JUPYTER_CONFIG_DIR": home / "config",
            "JUPYTER_DATA_DIR": home / "data",
            "JUPYTER_RUNTIME_DIR": home / "runtime",
            "JUPYTERLAB_SETTINGS_DIR": home / "settings",
            "JUPYTERLAB_WORKSPACES_DIR": home / "workspaces",
            "IPYTHONDIR": home / "ipython",
        }
        for path in [*folders.values(), home / "root"]:
            path.mkdir()
        environment = os.environ | {name: str(path) for name, path in folders.items()} | {"JUPYTER_TOKEN": token}
        with open(home / "server.log", "w") as log:
            process = subprocess.Popen(
                [python, "-m", "jupyterlab", *_SERVER_OPTIONS],
                cwd=home / "root",
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            yield Server(
                _address(process, home), token, *(home / name for name in ("root", "settings", "config", "data"))
            )
        finally:
            process.terminate()
            process.wait(TIMEOUT)


def _address(process, home):
    deadline = time.monotonic() + TIMEOUT
    while process.poll() is None and time.monotonic() < deadline:
        if "is running at" in (home / "server.log").read_text():
            return json.loads(next((home / "runtime").glob("jpserver-*.json")).read_text())["url"]
        time.sleep(0.05)
    raise RuntimeError("JupyterLab did not start:\n" + (home / "server.log").read_text())


def watch_errors(page):
    """A list that collects the page's console errors and uncaught exceptions from now on."""
    errors = []
    page.on("console", lambda m: errors.append(f"{m.text} ({m.location['url']})") if m.type == "error" else None)
    page.on("pageerror", lambda error: errors.append(str(error)))
    return errors


def notebook_of(cells, kernel="python3"):
    """A notebook of the given code cells, or the one in a file. The default kernel is this environment's."""
    if isinstance(cells, Path):
        notebook = nbformat.read(cells, as_version=4)
    else:
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in cells])
    notebook.metadata.kernelspec = {"name": kernel, "display_name": kernel, "language": "python"}
    return notebook


class Lab:
    """One browser tab on the server, with a fresh workspace, default settings and an empty `folder` of its own.

    `page` is the Playwright page and `errors` its console errors so far. Cells are counted from 0.
    """

    def __init__(self, server, browser, width=1280, height=1000, scale=1):
        self.server, self._viewport = server, {"width": width, "height": height}
        self.page = browser.new_page(viewport=self._viewport, device_scale_factor=scale)
        self.page.set_default_timeout(TIMEOUT * 1000)
        self.errors = watch_errors(self.page)
        self._load()
        self._new_folder()

    def _load(self):
        self.page.goto(self.server.workspace(secrets.token_hex(4)))
        self.page.wait_for_function("() => window.jupyterapp?.restored.then(() => true)")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def _new_folder(self):
        self.name = secrets.token_hex(4)
        self.folder = self.server.root / self.name
        self.folder.mkdir()
        self.command("filebrowser:go-to-path", path=self.name)
        self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def clear(self):
        """Close every notebook and kernel, and move to a new folder. This is much quicker than a new tab."""
        if self.page.locator(".jp-Dialog, .jp-toast-button:visible, body[data-jp-theme-light=false]").count():
            self._load()
        self.page.evaluate(
            """async () => {
                await jupyterapp.serviceManager.sessions.shutdownAll();
                [...jupyterapp.shell.widgets('main')].filter(({ context }) => context).forEach(each => each.dispose());
            }"""
        )
        self.page.set_viewport_size(self._viewport)
        self._new_folder()
        self.errors.clear()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
        self.page.close()

    def command(self, name, wait=True, **arguments):
        """Execute a JupyterLab command. Pass wait=False for one that opens a dialog."""
        self.page.evaluate(
            "async ([id, args, wait]) => { const done = jupyterapp.commands.execute(id, args); if (wait) await done }",
            [name, arguments, wait],
        )

    def open(self, cells, name="notebook.ipynb", kernel="python3"):
        """Open a new notebook of the given code cells (or a copy of a notebook file), and wait for its kernel."""
        nbformat.write(notebook_of(cells, kernel), self.folder / name)
        self.command("docmanager:open", path=f"{self.name}/{name}")
        self.idle()

    def idle(self):
        """Wait until the current notebook's kernel is connected and has nothing to do."""
        self.page.wait_for_function(IDLE)

    def select(self, index):
        """Make a cell the active one."""
        self.page.evaluate(
            "i => { const { content } = jupyterapp.shell.currentWidget; content.activeCellIndex = i }",
            index,
        )

    def run(self, index=None):
        """Run one cell, or all, to the end. A cell that raises is not an error here: read its `output`."""
        if index is None:
            self.command("notebook:run-all-cells")
        else:
            self.select(index)
            self.command("notebook:run-cell")
        self.idle()

    def cell(self, index):
        """A locator of a whole cell."""
        return self.page.locator(".jp-NotebookPanel:not(.lm-mod-hidden) .jp-Cell").nth(index)

    def output(self, index):
        """A locator of a cell's outputs."""
        return self.cell(index).locator(".jp-Cell-outputArea")

    def sources(self):
        """The source of every cell, as it stands in the editor."""
        return self.page.evaluate(SOURCES)

    def evaluate(self, expression):
        """The value of a Python expression in the notebook's kernel, by way of JSON (NumPy values become lists)."""
        code = f"print(__import__('json').dumps({expression}, default=lambda value: value.tolist()))"
        reply = self.page.evaluate(
            """async code => {
                const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
                const future = kernel.requestExecute({ code, store_history: false });
                let text = '';
                future.onIOPub = ({ content }) => { if (content.name === 'stdout') text += content.text };
                return { ...(await future.done).content, text };
            }""",
            code,
        )
        if reply["status"] != "ok":
            raise RuntimeError(f"{expression}: {reply.get('ename')}: {reply.get('evalue')}")
        return json.loads(reply["text"])

    def theme(self, name):
        """Switch to the "Light" or the "Dark" theme."""
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.locator(f"body[data-jp-theme-name='JupyterLab {name}']").wait_for(state="attached")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")
