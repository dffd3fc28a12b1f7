/** Files that the commands make: a copy of the example, and reports. */

import { JupyterFrontEnd } from '@jupyterlab/application';
import { Dialog, InputDialog, Notification, showDialog } from '@jupyterlab/apputils';
import { PageConfig, PathExt, URLExt } from '@jupyterlab/coreutils';
import { NotebookPanel } from '@jupyterlab/notebook';
import { Contents, ServerConnection } from '@jupyterlab/services';

import { ask } from './kernel';

const EXAMPLE = 'usual_intake';

/** Copy the example notebook into a folder, under a name that is free, and open the copy. */
export async function openExample(app: JupyterFrontEnd, folder: string): Promise<unknown> {
  const { contents, serverSettings } = app.serviceManager;
  const url = URLExt.join(PageConfig.getOption('fullLabextensionsUrl'), 'deconv_lab', `${EXAMPLE}.ipynb`);
  const response = await ServerConnection.makeRequest(new URL(url, serverSettings.baseUrl).href, {}, serverSettings);
  if (!response.ok) {
    throw new Error(`The example notebook could not be read (${response.status}). Install deconv_lab again.`);
  }
  const taken = await namesIn(contents, folder);
  let name = `${EXAMPLE}.ipynb`;
  for (let copy = 2; taken.has(name); copy++) {
    name = `${EXAMPLE}_${copy}.ipynb`;
  }
  const path = contents.resolvePath(folder, name);
  await contents.save(path, { type: 'notebook', format: 'json', content: await response.json() });
  return app.commands.execute('docmanager:open', { path });
}

/** Save the report of what the active cell shows, beside the notebook. */
export async function exportReport(contents: Contents.IManager, panel: NotebookPanel): Promise<void> {
  const cell = panel.content.activeCell?.model.id;
  const { name } = await ask<{ name: string }>(panel.sessionContext, 'result_name', { cell });
  const { value } = await InputDialog.getText({
    title: 'Export the report',
    label: 'A file to save beside the notebook',
    text: `${name}.html`,
    selectionRange: name.length,
    required: true,
    okLabel: 'Export'
  });
  if (!value) {
    return;
  }
  const file = /\.html?$/i.test(value) ? value : `${value}.html`;
  if (/[/\\:]/.test(file)) {
    throw new Error('Give a name alone, without "/", "\\" or ":".');
  }
  const folder = PathExt.dirname(panel.context.path);
  if ((await namesIn(contents, folder)).has(file.toLowerCase()) && !(await mayReplace(file))) {
    return;
  }
  const notice = Notification.emit(`Writing ${file}…`, 'in-progress', { autoClose: false });
  try {
    const { html } = await ask<{ html: string }>(panel.sessionContext, 'report', { cell });
    await contents.save(contents.resolvePath(folder, file), { type: 'file', format: 'text', content: html });
    const open = () => window.open(URL.createObjectURL(new Blob([html], { type: 'text/html' })), '_blank', 'noopener');
    Notification.success(`Saved ${file}.`, { autoClose: 15000, actions: [{ label: 'Open', callback: open }] });
  } finally {
    Notification.dismiss(notice);
  }
}

/** In lower case, since some file systems tell no difference. */
async function namesIn(contents: Contents.IManager, folder: string): Promise<Set<string>> {
  const entries: Contents.IModel[] = (await contents.get(folder)).content;
  return new Set(entries.map(({ name }) => name.toLowerCase()));
}

async function mayReplace(file: string): Promise<boolean> {
  const buttons = [Dialog.cancelButton(), Dialog.warnButton({ label: 'Replace' })];
  return (await showDialog({ title: 'Replace the file?', body: `${file} exists already.`, buttons })).button.accept;
}
