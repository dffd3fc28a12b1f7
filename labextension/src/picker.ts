/** The form in which a data frame, its columns and the noise are picked. */

import { Widget } from '@lumino/widgets';

export interface Frame {
  name: string;
  rows: number;
  columns: { position: number; label: string }[];
}

export interface Choice {
  frame: string;
  positions: number[];
  noise: string;
  sds: number[];
}

const NOISES = {
  replicates: 'Learned: the columns are repeated readings of one quantity',
  Normal: 'Normal, with a known sd',
  Laplace: 'Laplace, with a known sd'
};

function element<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  properties: Partial<HTMLElementTagNameMap[K]>,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[K] {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** The dialog keeps its button disabled for as long as an input is invalid. */
export class Picker extends Widget {
  private readonly frame = element('select', { name: 'frame' });
  private readonly noise = element('select', { name: 'noise' });
  private readonly list = element('div', { className: 'deconv-columns', role: 'group', ariaLabel: 'Columns' });
  private readonly hint = element('p', { role: 'status' });
  private rows: { position: number; box: HTMLInputElement; sd: HTMLInputElement }[] = [];

  constructor(private readonly frames: Frame[]) {
    super();
    this.addClass('deconv-picker');
    this.frame.append(...frames.map(({ name, rows }) => new Option(`${name} (${rows.toLocaleString()} rows)`, name)));
    this.noise.append(...Object.entries(NOISES).map(([name, text]) => new Option(text, name)));
    this.node.append(
      element('label', {}, 'Data frame', this.frame),
      element('label', {}, 'Noise', this.noise),
      element('div', {}, 'Columns', this.list),
      this.hint
    );
    this.frame.addEventListener('input', () => this.listColumns());
    for (const control of [this.noise, this.list]) {
      control.addEventListener('input', () => this.validate());
    }
    this.listColumns();
  }

  getValue(): Choice {
    const picked = this.rows.filter(({ box }) => box.checked);
    return {
      frame: this.frame.value,
      positions: picked.map(({ position }) => position),
      noise: this.noise.value,
      sds: picked.filter(({ sd }) => !sd.disabled).map(({ sd }) => sd.valueAsNumber)
    };
  }

  protected onAfterAttach(): void {
    requestAnimationFrame(() => this.validate()); // The dialog starts to listen after its body is attached.
  }

  private listColumns(): void {
    this.list.replaceChildren();
    this.rows = this.frames[this.frame.selectedIndex].columns.map(({ position, label }) => {
      const box = element('input', { type: 'checkbox' });
      const sd = element('input', { type: 'number', min: '0', step: 'any', required: true, placeholder: 'Noise sd' });
      sd.ariaLabel = `Noise sd of ${label}`;
      this.list.append(element('div', {}, element('label', {}, box, label), sd));
      return { position, box, sd };
    });
    this.validate();
  }

  private validate(): void {
    const replicates = this.noise.value === 'replicates';
    for (const { box, sd } of this.rows) {
      sd.disabled = replicates || !box.checked;
    }
    this.hint.textContent = replicates
      ? 'Tick two or more columns that measure the same thing.'
      : "Tick columns, and give the noise's sd in each one's own units.";
    const enough = this.rows.filter(({ box }) => box.checked).length >= (replicates ? 2 : 1);
    this.rows[0].box.setCustomValidity(enough ? '' : this.hint.textContent);
    // The dialog looks at validity only on input, and before this form has had its turn.
    this.node.dispatchEvent(new Event('input', { bubbles: true }));
  }
}
