/** Changes to a notebook's cells. */

import { Notification } from '@jupyterlab/apputils';
import { Cell, ICellModel, ICodeCellModel } from '@jupyterlab/cells';
import { NotebookActions, NotebookPanel } from '@jupyterlab/notebook';

import { ask, Rewrite } from './kernel';
import { Form, InsertDialog } from './picker';

const LOAD = '%load_ext deconv_lab';
const LOADS = /^\s*%(re)?load_ext\s+deconv_lab\b/m;
const NAMED = /^\s*%%deconv\b[ \t]*([^\s#-]*)/;
const ORIGIN = 'deconv_lab_origin'; // In the metadata of a cell that took the settings of an edited one.

/** Let the user pick columns of a data frame in the kernel, and add a `%%deconv` cell below the active one. */
export async function insertCell(panel: NotebookPanel): Promise<void> {
  const { cells } = panel.context.model.sharedModel;
  const taken = cells.flatMap(cell => NAMED.exec(cell.getSource())?.slice(1) ?? []).map(name => name || 'fit');
  const form = await ask<Form>(panel.sessionContext, 'form', { taken });
  if (!form.frames.length) {
    throw new Error('The kernel has no data frame with numeric columns. Run a cell that loads your data first.');
  }
  const make = async (choice: object) =>
    (await ask<{ source: string }>(panel.sessionContext, 'new_cell', choice)).source;
  const dialog = new InsertDialog(form, make);
  if ((await dialog.launch()).button.accept) {
    const index = panel.content.activeCellIndex + 1;
    addCells(panel, index, loadsAbove(panel, index) ? [dialog.source] : [LOAD, dialog.source]);
  }
}

/** A cell has failed for want of the magic: offer to load it, and to run the cell again. */
export function offerToLoad(panel: NotebookPanel, cell: Cell): void {
  const cure = async () => {
    const index = panel.content.widgets.indexOf(cell);
    if (index >= 0) {
      if (!loadsAbove(panel, index)) {
        addCells(panel, index, [LOAD]);
      }
      const loader = panel.content.widgets.filter(({ model }) => loads(model)).slice(0, 1);
      await NotebookActions.runCells(panel.content, [...loader, cell], panel.sessionContext);
    }
  };
  Notification.warning(`%%deconv needs ${LOAD} to be run first.`, {
    autoClose: 30000,
    actions: [{ label: 'Load it and run again', callback: () => void cure() }]
  });
}

/**
 * Write a panel's settings, and their still picture, into the cell that shows it. Copies of a cell show the same
 * panel, so the one that was `clicked` comes first. A cell that was edited since it ran is left whole.
 */
export async function rewriteCell(panel: NotebookPanel, request: Rewrite, clicked?: ICellModel): Promise<void> {
  const cells = [...panel.context.model.cells];
  const shows = (cell: ICellModel) => stillIn(cell, request.panel) >= 0;
  const home = clicked && !clicked.isDisposed && shows(clicked) ? clicked : cells.find(shows);
  if (!home || !cells.includes(home)) {
    return; // Another notebook shares the kernel.
  }
  const origin = `${request.panel} ${home.id}`;
  const later = cells.slice(cells.indexOf(home) + 1).filter(cell => cell.getMetadata(ORIGIN) === origin);
  const last = (later.pop() ?? home) as ICodeCellModel;
  const untouched = request.replaces.includes(last.sharedModel.getSource());
  if (untouched && last === home) {
    last.sharedModel.setSource(request.source);
    last.outputs.set(stillIn(home, request.panel), { output_type: 'display_data', data: request.still, metadata: {} });
  } else if (untouched && !last.outputs?.length) {
    last.sharedModel.setSource(request.source);
  } else if (last.sharedModel.getSource() !== request.source || last === home) {
    addCells(panel, cells.indexOf(last) + 1, [request.source], { [ORIGIN]: origin });
  }
  await ask(panel.sessionContext, 'written', { panel: request.panel, below: !untouched || last !== home });
}

/** Which of a cell's outputs is a panel's still picture, or -1. */
function stillIn(cell: ICellModel, panel: string): number {
  const outputs = cell.type === 'code' ? (cell as ICodeCellModel).outputs : undefined;
  const pages = Array.from({ length: outputs?.length ?? 0 }, (_, k) => String(outputs?.get(k).data['text/html']));
  return pages.findIndex(page => page.includes(`deconv-still-${panel}`));
}

function loads(cell: ICellModel): boolean {
  return cell.type === 'code' && LOADS.test(cell.sharedModel.getSource());
}

function loadsAbove(panel: NotebookPanel, index: number): boolean {
  return [...panel.context.model.cells].slice(0, index).some(loads);
}

function addCells(panel: NotebookPanel, index: number, sources: string[], metadata: object = {}): void {
  const cells = sources.map(source => ({ cell_type: 'code', source, metadata: { trusted: true, ...metadata } }));
  panel.context.model.sharedModel.insertCells(index, cells);
  panel.content.activeCellIndex = index + sources.length - 1;
  panel.content.deselectAll();
  void panel.content.scrollToItem(panel.content.activeCellIndex).catch(() => undefined);
  panel.content.activate();
}
