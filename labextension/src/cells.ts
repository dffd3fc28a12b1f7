/** Changes to a notebook's cells. */

import { Notification, showDialog, Dialog } from '@jupyterlab/apputils';
import { NotebookPanel } from '@jupyterlab/notebook';

import { ask, Rewrite } from './kernel';
import { Frame, Picker } from './picker';

const LOAD = '%load_ext deconv_lab';
const LOADS = /^\s*%(re)?load_ext\s+deconv_lab\b/m;

/** Let the user pick columns of a data frame in the kernel, and add a `%%deconv` cell below the active one. */
export async function insertCell(panel: NotebookPanel): Promise<void> {
  const { frames } = await ask<{ frames: Frame[] }>(panel.sessionContext, 'frames');
  if (!frames.length) {
    throw new Error('The kernel has no data frame with numeric columns. Run a cell that loads your data first.');
  }
  const buttons = [Dialog.cancelButton(), Dialog.okButton({ label: 'Insert' })];
  const { value } = await showDialog({ title: 'Insert a %%deconv cell', body: new Picker(frames), buttons });
  if (!value) {
    return;
  }
  const { source } = await ask<{ source: string }>(panel.sessionContext, 'new_cell', value);
  const index = panel.content.activeCellIndex + 1;
  const above = panel.context.model.sharedModel.cells.slice(0, index);
  const loaded = above.some(cell => cell.cell_type === 'code' && LOADS.test(cell.getSource()));
  addCells(panel, index, loaded ? [source] : [LOAD, source]);
}

/** Write a panel's settings into its cell, or below it if the user has edited it since it ran. */
export function rewriteCell(panel: NotebookPanel, { cell, source, replaces }: Rewrite): void {
  const { cells } = panel.context.model.sharedModel;
  const index = cells.findIndex(({ id }) => id === cell);
  if (index < 0 || cells[index + 1]?.getSource() === source) {
    return; // Another notebook shares the kernel, or the settings stand below already.
  }
  if (replaces.includes(cells[index].getSource())) {
    cells[index].setSource(source);
  } else {
    addCells(panel, index + 1, [source]);
    Notification.info('The cell has changed since it ran, so the settings are in a new cell below.', {
      autoClose: 8000
    });
  }
}

function addCells(panel: NotebookPanel, index: number, sources: string[]): void {
  const cells = sources.map(source => ({ cell_type: 'code', source, metadata: { trusted: true } }));
  panel.context.model.sharedModel.insertCells(index, cells);
  panel.content.activeCellIndex = index + sources.length - 1;
  panel.content.deselectAll();
  void panel.content.scrollToItem(panel.content.activeCellIndex).catch(() => undefined);
  panel.content.activate();
}
