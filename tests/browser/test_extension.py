"""The extension's commands, write-back and completion, in JupyterLab."""

import pytest
from playwright.sync_api import expect

DATA = "import deconv_lab as dl\nsurvey = dl.datasets.nhanes()"
CELL = '%%deconv pressure --panel panel\ndata = survey["systolic_1"]  # mmHg\nnoise = Normal(sd=4)'
KERNEL_CELL = f'{CELL}\nmethod = "kernel"'


def dialog(lab):
    return lab.page.locator(".jp-Dialog")


def press(lab, label):
    dialog(lab).get_by_role("button", name=label, exact=True).click()


def stills(lab):
    """Each cell's outputs, as they would be saved."""
    return lab.page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells.map(c => JSON.stringify(c.outputs))")


def from_palette(lab, words):
    lab.command("apputils:activate-command-palette")
    lab.page.locator(".lm-CommandPalette-input").fill(words)
    lab.page.locator(".lm-CommandPalette-item", has_text=words).click()


def test_launcher_opens_a_copy_of_the_example_and_overwrites_nothing(lab):
    mine = lab.folder / "usual_intake.ipynb"
    mine.write_text("my own work")
    lab.command("launcher:create", cwd=lab.name)
    lab.page.locator(".jp-LauncherCard:visible", has_text="Deconvolution example").click()
    lab.idle()
    assert any(source.startswith("%%deconv") for source in lab.sources())
    assert (lab.folder / "usual_intake_2.ipynb").exists()
    assert mine.read_text() == "my own work"
    from_palette(lab, "Open the Deconvolution Example")
    expect(lab.page.locator(".lm-TabBar-tab", has_text="usual_intake_3")).to_be_visible()
    assert (lab.folder / "usual_intake_3.ipynb").exists()


def test_toolbar_and_palette_insert_cells_that_run(lab):
    name = '<img src=x> "µ"'
    lab.open([f"{DATA}.rename(columns={{'systolic_1': {name!r}}})"])
    button = lab.page.locator(".jp-NotebookPanel-toolbar [data-command='deconv_lab:insert-cell']")
    button.click()
    expect(dialog(lab)).to_contain_text("no data frame")
    press(lab, "Ok")

    lab.run()
    button.click()
    expect(dialog(lab).get_by_label("Data frame")).to_be_focused()
    insert = dialog(lab).get_by_role("button", name="Insert")
    dialog(lab).get_by_label("kcal_day1", exact=True).check()
    expect(insert).to_be_disabled()
    dialog(lab).get_by_label("kcal_day2", exact=True).check()
    insert.click()
    expect(lab.cell(2)).to_contain_text("replicates")
    assert lab.sources()[1:] == [
        "%load_ext deconv_lab",
        '%%deconv fit\ndata = survey[["kcal_day1", "kcal_day2"]]\nnoise = "replicates"',
    ]

    from_palette(lab, "Insert a %%deconv Cell")
    dialog(lab).locator("select[name=noise]").select_option("Laplace")
    dialog(lab).get_by_label(name, exact=True).check()
    expect(insert).to_be_disabled()
    dialog(lab).get_by_label(f"Noise sd of {name}").fill("4.5")
    dialog(lab).get_by_label("Groups").select_option(label="sex")
    dialog(lab).get_by_label("Covariate age").check()
    dialog(lab).get_by_label("Threshold").fill("120")
    expect(dialog(lab).get_by_label("Name")).to_have_value("fit_2")  # Though the first cell has not run.
    dialog(lab).get_by_label("Name").fill("survey")
    insert.click()
    expect(dialog(lab).get_by_role("alert")).to_contain_text("survey holds your DataFrame")
    dialog(lab).get_by_label("Name").fill("fit_2")
    lab.page.keyboard.press("Enter")
    expect(lab.cell(3)).to_contain_text("Laplace(sd=4.5)")
    lab.run()
    assert lab.evaluate("[fit.dimension, fit_2.names, fit_2.threshold, len(fit_2.groups)]") == [1, [name], [120], 2]
    assert lab.evaluate("list(fit_2.effects.index)") == ["age"]


def test_write_back_reproduces_the_panel_and_spares_an_edited_cell(lab):
    lab.open([f"%load_ext deconv_lab\n{DATA}", KERNEL_CELL])
    lab.run()
    write = lab.output(1).get_by_role("button", name="Write to cell")

    lab.evaluate("panel.update(bandwidth=6, kernel='sinc')")
    write.click()
    expect(lab.cell(1).locator(".cm-content")).to_contain_text("sinc")
    assert lab.sources()[1] == f'{KERNEL_CELL}\nbandwidth = 6\nkernel = "sinc"'
    expect(lab.output(1)).to_contain_text("written into the cell")

    lab.cell(1).locator(".cm-line").last.click()
    lab.page.keyboard.press("ControlOrMeta+z")
    assert lab.sources()[1] == KERNEL_CELL

    lab.evaluate("panel.update(method='likelihood')")
    write.click()
    expect(lab.cell(1).locator(".cm-content")).to_contain_text("likelihood")
    assert lab.sources()[1] == f'{CELL}\nmethod = "likelihood"'
    shown, first = lab.evaluate("[panel.fit.cdf(120), pressure.method]")
    assert first == "kernel"
    lab.run(1)
    assert lab.evaluate("pressure.cdf(120)") == pytest.approx(shown)

    lab.cell(1).locator(".cm-line").last.click()
    lab.page.keyboard.press("End")
    lab.page.keyboard.type("  # edited")
    lab.evaluate("panel.update(noise_factor=1.5)")
    write.click()
    expect(lab.cell(2)).to_contain_text("noise_factor = 1.5")
    lab.evaluate("panel.update(noise_factor=0.5)")
    write.click()
    expect(lab.cell(2)).to_contain_text("noise_factor = 0.5")
    expect(lab.output(1)).to_contain_text("a cell below")
    assert lab.sources()[1:] == [
        f'{CELL}\nmethod = "likelihood"{end}' for end in ("  # edited", "\nnoise_factor = 0.5")
    ]
    assert lab.evaluate("pressure.headline()") in stills(lab)[1]


def test_write_waits_for_a_value_that_was_just_typed(lab):
    lab.open([f"%load_ext deconv_lab\n{DATA}", f'{CELL}\nmethod = "likelihood"'])
    lab.run()
    lab.output(1).locator(".dl-noise input").fill("1.5")
    lab.output(1).get_by_role("button", name="Write to cell").click()
    expect(lab.cell(1).locator(".cm-content")).to_contain_text("noise_factor = 1.5")
    assert "times 1.5" in stills(lab)[1]


def test_write_finds_its_cell_and_picture_after_a_reload_a_move_and_a_copy(lab):
    def write(index, factor):
        lab.evaluate(f"panel.update(noise_factor={factor})")
        lab.output(index).get_by_role("button", name="Write to cell").click()
        expect(lab.cell(index).locator(".cm-content")).to_contain_text(f"noise_factor = {factor}")
        assert f"times {factor}" in stills(lab)[index]

    lab.open([f"%load_ext deconv_lab\n{DATA}", CELL])
    lab.run()
    lab.command("docmanager:save")
    lab.page.reload()
    lab.page.wait_for_function("() => window.jupyterapp?.restored.then(() => true)")
    lab.command("docmanager:open", path=f"{lab.name}/notebook.ipynb")
    lab.idle()
    write(1, 0.5)
    lab.select(1)
    lab.command("notebook:cut-cell")
    lab.select(0)
    lab.command("notebook:paste-cell-below")
    write(1, 0.6)
    lab.select(1)
    lab.command("notebook:duplicate-below")
    write(2, 0.7)
    assert lab.sources()[1].endswith("noise_factor = 0.6")
    assert "times 0.6" in stills(lab)[1]


def test_a_forgotten_load_ext_gets_its_cure(lab):
    lab.open([DATA, CELL])
    lab.run()
    lab.page.locator(".jp-toast-button", has_text="Load it").click()
    expect(lab.output(2).locator(".dl-headline")).to_be_visible()
    assert lab.sources()[1] == "%load_ext deconv_lab"


def test_export_saves_what_is_on_screen(lab):
    lab.open([f"%load_ext deconv_lab\n{DATA}", KERNEL_CELL])
    lab.select(1)
    from_palette(lab, "Export the Report")
    expect(dialog(lab)).to_contain_text("Run it first")
    press(lab, "Ok")

    lab.run()
    lab.evaluate("panel.update(bandwidth=6.25)")
    report = lab.folder / "pressure.html"
    report.write_text("earlier")
    for answer in ("Cancel", "Replace"):
        assert report.read_text() == "earlier"
        lab.cell(1).locator(".jp-InputPrompt").click(button="right")
        lab.page.locator(".lm-Menu-item", has_text="Export the Report").click()
        press(lab, "Export")
        expect(dialog(lab)).to_contain_text("exists already")
        press(lab, answer)
    with lab.page.context.expect_page() as opened:
        lab.page.locator(".jp-toast-button", has_text="Open").click()
    expect(opened.value.locator("#setting")).to_have_text("6.25 (as reported)")
    assert "bandwidth=6.25" in report.read_text(encoding="utf-8")


def test_tab_completes_and_a_failed_run_closes_the_panel(lab):
    lab.open(
        [
            f"%load_ext deconv_lab\n{DATA}",
            CELL,
            "import ipywidgets\nopen_widgets = ipywidgets.widgets.widget._instances",
        ]
    )
    lab.run()
    assert lab.evaluate("len(open_widgets)") > 0
    keyboard, editor = lab.page.keyboard, lab.cell(1).locator(".cm-content")
    editor.locator(".cm-line").last.click()
    keyboard.press("End")
    for typed, completed in [("\nmeth", "method = "), ("l", 'method = "likelihood"')]:
        keyboard.type(typed)
        keyboard.press("Tab")
        lab.page.locator(".jp-Completer:visible .jp-Completer-item.jp-mod-active").wait_for()
        keyboard.press("Enter")
        expect(editor).to_contain_text(completed)
    keyboard.type(" +")
    lab.run(1)
    expect(lab.output(1)).to_contain_text("UsageError: Line 4")
    assert lab.evaluate("len(open_widgets)") == 0
