"""A kernel whose environment is not JupyterLab's."""

import json
import sysconfig
import venv
from pathlib import Path

from playwright.sync_api import expect

import deconv_lab

# What the kernel's environment lacks: this package, and everything that serves or draws a notebook.
ABSENT = ("deconv_lab", "jupyterlab", "jupyter_server", "notebook", "voila", "nbconvert", "nbformat")
DATA = "import numpy as np, pandas as pd\ntable = pd.DataFrame({'mass': np.random.default_rng(0).normal(size=500)})"


def make_kernel(server, home):
    """Register a new virtual environment, with links to this one's other packages. Returns its site-packages."""
    venv.create(home, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(name in entry.name for name in ABSENT):
            (site / entry.name).symlink_to(entry)
    argv = [str(home / "bin" / "python"), "-E", "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    folder = server.data / "kernels" / "other"
    folder.mkdir(parents=True)
    (folder / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "other", "language": "python"}))
    return site


def test_the_commands_name_what_is_missing_and_work_once_it_is_there(lab, tmp_path):
    site, page = make_kernel(lab.server, tmp_path / "environment"), lab.page
    page.evaluate("jupyterapp.serviceManager.kernelspecs.refreshSpecs()")
    lab.open([DATA], kernel="other")
    lab.run()
    assert lab.evaluate("__import__('importlib.util').util.find_spec('jupyterlab')") is None
    dialog = page.locator(".jp-Dialog")
    lab.command("deconv_lab:insert-cell", wait=False)
    expect(dialog).to_contain_text("install it in this kernel's environment")
    dialog.get_by_role("button", name="Ok").click()

    (site / "deconv_lab").symlink_to(Path(deconv_lab.__file__).parent)
    lab.command("deconv_lab:insert-cell", wait=False)
    dialog.locator("select[name=noise]").select_option("Normal")
    dialog.get_by_label("mass", exact=True).check()
    dialog.get_by_label("Noise sd of mass").fill("0.3")
    dialog.get_by_role("button", name="Insert").click()
    expect(lab.cell(2)).to_contain_text("Normal(sd=0.3)")
    lab.run()
    lab.output(2).get_by_label("Threshold").fill("0.25")
    lab.output(2).get_by_role("button", name="Write to cell").click()
    expect(lab.cell(2).locator(".cm-content")).to_contain_text("threshold = 0.25")
    lab.output(2).get_by_role("button", name="Save report").click()
    expect(lab.output(2)).to_contain_text("Saved as")
    assert "lie below 0.25" in (lab.folder / "report.html").read_text(encoding="utf-8")
