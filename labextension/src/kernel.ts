/** The two ways in which the extension and `deconv_lab.notebook.bridge` speak. */

import { ISessionContext } from '@jupyterlab/apputils';
import { KernelMessage } from '@jupyterlab/services';

const REWRITE = 'application/vnd.deconv-lab.rewrite+json';

/** New text for a panel's cell, the texts that it may replace without loss, and the still picture to go with it. */
export interface Rewrite {
  panel: string;
  source: string;
  replaces: string[];
  still: Record<string, string>;
}

/** The rewrite that a kernel's message asks for, if it is such a request. */
export function rewriteIn(message: KernelMessage.IMessage): Rewrite | undefined {
  return KernelMessage.isUpdateDisplayDataMsg(message)
    ? (message.content.data[REWRITE] as unknown as Rewrite | undefined)
    : undefined;
}

/** Call a function of the bridge. It leaves no trace in the notebook's history or variables. */
export async function ask<T>(session: ISessionContext, name: string, args: object = {}): Promise<T> {
  await session.ready;
  const kernel = session.session?.kernel;
  if (!kernel) {
    throw new Error('This notebook has no running kernel.');
  }
  // A JSON string is also a Python string literal, so the user's text is never read as code.
  const request = JSON.stringify(JSON.stringify({ name, args }));
  const answer = `__import__('importlib').import_module('deconv_lab.notebook.bridge').answer(${request})`;
  const { content } = await kernel.requestExecute({ code: '', silent: true, user_expressions: { answer } }).done;
  const reply = content.status === 'ok' ? (content.user_expressions.answer as unknown as Reply<T>) : undefined;
  if (!reply) {
    throw new Error('The kernel did not answer. It has to be a Python kernel, with deconv_lab installed.');
  }
  if (reply.status !== 'ok') {
    const missing = reply.ename === 'ModuleNotFoundError';
    throw new Error(missing ? `${reply.evalue}: install it in this kernel's environment.` : reply.evalue);
  }
  return reply.data['application/json'];
}

type Reply<T> = { status: 'ok'; data: { 'application/json': T } } | { status: 'error'; ename: string; evalue: string };
