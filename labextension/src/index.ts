/** deconv_lab's commands, and their places in JupyterLab. The schema adds the toolbar button and the cell's menu. */

import { JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { Dialog, ICommandPalette, showErrorMessage } from '@jupyterlab/apputils';
import { ICellModel } from '@jupyterlab/cells';
import { IDefaultFileBrowser } from '@jupyterlab/filebrowser';
import { ILauncher } from '@jupyterlab/launcher';
import { INotebookTracker, NotebookActions } from '@jupyterlab/notebook';
import { LabIcon } from '@jupyterlab/ui-components';

import { insertCell, offerToLoad, rewriteCell } from './cells';
import { exportReport, openExample } from './files';
import { rewriteIn } from './kernel';

const MAGIC = /^\s*%%deconv\b/;

const icon = new LabIcon({
  name: 'deconv_lab:icon',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" width="16" fill="none" stroke-linecap="round">
    <path d="M1 18c5 0 6-6 11-6s6 6 11 6" stroke="#e69f00" stroke-width="1.8"/>
    <path d="M3 21c7 0 5.5-18 9-18s2 18 9 18" stroke="#2488cc" stroke-width="2.2"/>
  </svg>`
});

/** Wait for a command's work, and show its failure in a dialog. */
function attempt(title: string, work: Promise<unknown>): Promise<unknown> {
  return work.catch(error => showErrorMessage(title, error, [Dialog.okButton()]));
}

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  palette: ICommandPalette | null,
  launcher: ILauncher | null,
  files: IDefaultFileBrowser | null
): void {
  const current = () => (notebooks.currentWidget === app.shell.currentWidget ? notebooks.currentWidget : null);

  app.commands.addCommand('deconv_lab:open-example', {
    label: args => (args.isLauncher ? 'Deconvolution example' : 'Open the Deconvolution Example'),
    caption: 'Open a copy of the deconv_lab example: usual intake, from two noisy days of diet',
    icon,
    execute: args => attempt('The example did not open', openExample(app, String(args.cwd ?? files?.model.path ?? '')))
  });
  app.commands.addCommand('deconv_lab:insert-cell', {
    label: 'Insert a %%deconv Cell…',
    caption: 'Insert a %%deconv cell for columns of a data frame',
    icon,
    isEnabled: () => notebooks.currentWidget !== null,
    execute: () => notebooks.currentWidget && attempt('No cell was inserted', insertCell(notebooks.currentWidget))
  });
  app.commands.addCommand('deconv_lab:export-report', {
    label: 'Export the Report of This %%deconv Cell…',
    isEnabled: () => MAGIC.test(current()?.content.activeCell?.model.sharedModel.getSource() ?? ''),
    isVisible: args => !args.inMenu || app.commands.isEnabled('deconv_lab:export-report'),
    execute: () => {
      const panel = current();
      return panel && attempt('No report was exported', exportReport(app.serviceManager.contents, panel));
    }
  });

  for (const name of ['open-example', 'insert-cell', 'export-report']) {
    palette?.addItem({ command: `deconv_lab:${name}`, category: 'deconv_lab' });
  }
  launcher?.add({
    command: 'deconv_lab:open-example',
    args: { isLauncher: true },
    category: 'Notebook',
    rank: 100,
    kernelIconUrl: `data:image/svg+xml,${encodeURIComponent(icon.svgstr)}`
  });

  NotebookActions.executed.connect((_, { notebook, cell, error }) => {
    const panel = notebooks.find(({ content }) => content === notebook);
    if (panel && /magic (function )?`%%deconv` not found/.test(error?.errorValue ?? '')) {
      offerToLoad(panel, cell);
    }
  });

  let clicked: ICellModel | undefined; // The cell in which Write to cell was last pressed.
  notebooks.widgetAdded.connect((_, panel) => {
    const note = ({ target }: Event) => {
      if (target instanceof Element && target.closest('.dl-write')) {
        clicked = panel.content.widgets.find(({ node }) => node.contains(target))?.model;
      }
    };
    panel.node.addEventListener('click', note, true);
    panel.sessionContext.iopubMessage.connect((_, message) => {
      const rewrite = rewriteIn(message);
      if (rewrite) {
        void attempt('The settings were not written', rewriteCell(panel, rewrite, clicked));
      }
    }, panel);
  });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'deconv_lab:plugin',
  description: 'Inserts and rewrites %%deconv cells, exports their reports and opens the example notebook.',
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ICommandPalette, ILauncher, IDefaultFileBrowser],
  activate
};

export default plugin;
