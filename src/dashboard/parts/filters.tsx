import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { go, type Query } from '../route.js';

/** One field of the address of the view at `path`. `filter` holds the fields that a change of this one keeps. */
interface FieldProps {
  readonly path: string;
  readonly filter: Query;
  readonly name: string;
  readonly label: string;
}

/** What is typed counts on Enter or on leaving the box. Until then only a change of address overwrites it. */
export function TextFilter({ path, filter, name, label }: FieldProps): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  const value = filter[name] ?? '';
  useLayoutEffect(() => {
    if (input.current) input.current.value = value;
  }, [value]);
  const apply = (): void => go(path, { ...filter, [name]: input.current?.value.trim() });
  return (
    <label>
      {label}
      <input
        ref={input}
        placeholder="any"
        autocomplete="off"
        autocapitalize="off"
        onChange={apply}
        onKeyDown={({ key }) => key === 'Enter' && apply()}
      />
    </label>
  );
}

/** `options` are labels by value. The first is chosen while the address has none. */
export function Choice(props: FieldProps & { options: Readonly<Record<string, string>> }): JSX.Element {
  const { path, filter, name, label, options } = props;
  return (
    <label>
      {label}
      <select
        value={filter[name] ?? Object.keys(options)[0]}
        onChange={({ currentTarget }) => go(path, { ...filter, [name]: currentTarget.value })}
      >
        {Object.entries(options).map(([value, text]) => (
          <option value={value}>{text}</option>
        ))}
      </select>
    </label>
  );
}

/** `turns` are addresses by label. A button that was really disabled would drop the focus while a page loads. */
export function Pages({ path, turns }: { path: string; turns: Record<string, Query | false> }): JSX.Element {
  return (
    <nav aria-label="Pages">
      {Object.entries(turns).map(([label, to]) => (
        <button aria-disabled={!to} onClick={() => to && go(path, to)}>
          {label}
        </button>
      ))}
    </nav>
  );
}
