/** The form in which data and their noise are picked. `deconv_lab.notebook.insertion` says what it offers. */

import { Dialog } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

interface Table {
  name: string;
  rows: number;
  columns: { label: string; numeric: boolean; stray: string | null }[];
}

interface Field {
  label: string;
  takes: 'number' | 'numbers' | 'labels' | 'sample';
}

export interface Form {
  frames: Table[];
  noises: Record<string, { label: string; hint: string; least: number; fields: Field[] }>;
  settings: Record<string, Field>;
  name: string;
}

type Control = HTMLInputElement | HTMLSelectElement;

function element<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  properties: Partial<HTMLElementTagNameMap[K]>,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[K] {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function labelled(text: string, control: Control): HTMLElement {
  control.ariaLabel ??= text;
  return element('label', { className: 'deconv-field' }, text, control);
}

/** A number, a column as its frame's name and its position, or null. */
function valueOf(control: Control): unknown {
  return control.value === '' ? null : control.type === 'number' ? Number(control.value) : JSON.parse(control.value);
}

/** The dialog keeps its button disabled for as long as an input is invalid. */
class Picker extends Widget {
  readonly problem = element('p', { role: 'alert' });
  private readonly frame = element('select', { name: 'frame' });
  private readonly noise = element('select', { name: 'noise' });
  private readonly list = element('div', { className: 'deconv-columns', role: 'group', ariaLabel: 'Columns' });
  private readonly hint = element('p', { role: 'status' });
  private readonly extras = element('div', { className: 'deconv-row' });
  private readonly covariates = element('div', {
    className: 'deconv-columns deconv-covariates',
    role: 'group',
    ariaLabel: 'Covariates'
  });
  private readonly threshold = element('input', { type: 'number', step: 'any', placeholder: 'automatic' });
  private readonly name = element('input', { type: 'text', required: true, spellcheck: false });
  private rows: { position: number; box: HTMLInputElement; holder: HTMLElement; fields: Control[] }[] = [];
  private settings: [string, Control][] = [];

  constructor(private readonly form: Form) {
    super();
    this.addClass('deconv-picker');
    this.name.value = form.name;
    this.frame.append(...form.frames.map(({ name, rows }) => new Option(`${name} (${rows.toLocaleString()} rows)`)));
    this.noise.append(...Object.entries(form.noises).map(([key, { label }]) => new Option(label, key)));
    this.node.append(
      element('div', { className: 'deconv-row' }, labelled('Data frame', this.frame), labelled('Noise', this.noise)),
      element('div', {}, this.hint, this.list),
      this.extras,
      element('div', {}, element('p', {}, 'Covariates or moderators, if any'), this.covariates),
      element('div', { className: 'deconv-row' }, labelled('Threshold', this.threshold), labelled('Name', this.name)),
      this.problem
    );
    this.frame.addEventListener('input', () => this.listColumns());
    this.noise.addEventListener('input', () => this.refresh(true));
    this.list.addEventListener('input', () => this.refresh(false));
    this.listColumns();
  }

  get choice(): object {
    return {
      name: this.name.value.trim(),
      frame: this.table.name,
      columns: this.ticked.map(({ position, fields }) => ({ position, values: fields.map(valueOf) })),
      noise: this.noise.value,
      settings: Object.fromEntries(this.settings.map(([key, control]) => [key, valueOf(control)])),
      covariates: Array.from(this.covariates.querySelectorAll<HTMLInputElement>(':checked'), valueOf),
      threshold: valueOf(this.threshold)
    };
  }

  protected onAfterAttach(): void {
    requestAnimationFrame(() => this.refresh(false)); // The dialog starts to listen after its body is attached.
  }

  private get table(): Table {
    return this.form.frames[this.frame.selectedIndex];
  }

  private get ticked() {
    return this.rows.filter(({ box }) => box.checked);
  }

  private control({ takes }: Field, required: boolean): Control {
    if (takes === 'number') {
      return element('input', { type: 'number', min: '0', step: 'any', required });
    }
    const options = (takes === 'sample' ? this.form.frames : [this.table]).flatMap(({ name, columns }) =>
      columns.flatMap(({ label, numeric }, position) => {
        const text = takes === 'sample' ? `${name}: ${label}` : label;
        return numeric || takes === 'labels' ? [new Option(text, JSON.stringify([name, position]))] : [];
      })
    );
    return element('select', { required }, new Option(required ? 'Pick a column' : 'none', ''), ...options);
  }

  private listColumns(): void {
    this.list.replaceChildren();
    this.rows = this.table.columns.flatMap(({ label, numeric, stray }, position) => {
      if (!numeric) {
        return [];
      }
      const box = element('input', { type: 'checkbox', ariaLabel: label });
      const note = element('small', {}, stray === null ? '' : `text such as “${stray}” is read as missing`);
      const holder = element('div', { className: 'deconv-row' });
      this.list.append(element('label', { className: 'deconv-column' }, box, label, note), holder);
      return [{ position, box, holder, fields: [] }];
    });
    this.covariates.replaceChildren(
      ...this.table.columns.map(({ label }, position) => {
        const box = element('input', { type: 'checkbox', value: `${position}`, ariaLabel: `Covariate ${label}` });
        return element('label', { className: 'deconv-column' }, box, element('span', {}, label));
      })
    );
    this.settings = Object.entries(this.form.settings).map(([key, field]) => [key, this.control(field, false)]);
    this.extras.replaceChildren(...this.settings.map(([key, menu]) => labelled(this.form.settings[key].label, menu)));
    this.refresh(false);
  }

  /** Give each ticked column the noise's fields, which are made `anew` for another kind of noise. */
  private refresh(anew: boolean): void {
    const { fields, hint, least } = this.form.noises[this.noise.value];
    for (const row of this.rows) {
      const wanted = row.box.checked ? fields : [];
      if (anew || wanted.length !== row.fields.length) {
        row.fields = wanted.map(field => this.control(field, true));
        row.fields.forEach((control, k) => (control.ariaLabel = `${wanted[k].label} of ${row.box.ariaLabel}`));
        row.holder.replaceChildren(...row.fields.map((control, k) => labelled(wanted[k].label, control)));
      }
    }
    this.hint.textContent = hint;
    this.problem.textContent = '';
    this.rows[0].box.setCustomValidity(this.ticked.length >= least ? '' : hint);
    // The dialog looks at validity only on input, and before this form has had its turn.
    this.node.dispatchEvent(new Event('input', { bubbles: true }));
  }
}

/** A dialog that stays open, and says why, until `make` accepts the choice. `source` is then what it made. */
export class InsertDialog extends Dialog<unknown> {
  source = '';
  private readonly picker: Picker;
  private trying = false;

  constructor(
    form: Form,
    private readonly make: (choice: object) => Promise<string>
  ) {
    const body = new Picker(form);
    const buttons = [Dialog.cancelButton(), Dialog.okButton({ label: 'Insert' })];
    super({ title: 'Insert a %%deconv cell', body, buttons, focusNodeSelector: 'select' });
    this.picker = body;
  }

  resolve(index = 1): void {
    const { problem, node } = this.picker;
    if (index === 0) {
      super.resolve(index);
    } else if (!this.trying && !node.querySelector(':invalid')) {
      this.trying = true;
      problem.className = '';
      problem.textContent = 'Trying the fit…';
      this.make(this.picker.choice)
        .then(source => {
          this.source = source;
          super.resolve(index);
        })
        .catch(error => {
          problem.className = 'deconv-error';
          problem.textContent = error.message;
          problem.scrollIntoView({ block: 'nearest' });
        })
        .finally(() => (this.trying = false));
    }
  }
}
