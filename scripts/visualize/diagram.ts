import type { AnyStateMachine, AnyStateNode, AnyTransitionDefinition } from 'xstate';
import { card, colours, draw, escaped, tinted } from './graphviz.js';

interface Arrow {
  readonly source: AnyStateNode;
  readonly target: AnyStateNode;
  readonly lines: readonly string[];
}

/** A longer search for fewer crossings untangles this chart, and makes others worse. */
const layoutHints: Record<string, string> = { standby: 'mclimit=8 nodesep=0.45 ranksep=0.45' };

const childrenOf = (node: AnyStateNode): AnyStateNode[] => Object.values<AnyStateNode>(node.states);
const descendantsOf = (node: AnyStateNode): AnyStateNode[] => [node, ...childrenOf(node).flatMap(descendantsOf)];
const isGroup = (node: AnyStateNode): boolean => childrenOf(node).length > 0;
const isInward = ({ source, target }: Arrow): boolean => descendantsOf(source).includes(target);
const transitionsOf = (node: AnyStateNode): AnyTransitionDefinition[] =>
  [...node.transitions.values(), node.always ?? []].flat();

/** XState adds functions of its own for timers; the chart's actions are the named ones. */
function actionsText(actions: readonly unknown[]): string {
  const names = actions.filter((action) => typeof action === 'string');
  return names.length > 0 ? tinted(colours.detail, ` / ${escaped(names.join(', '))}`) : '';
}

/** `event [guard]`, where `[else]` marks what is left when the guards before it have failed. */
function triggerText(transition: AnyTransitionDefinition): string {
  const { eventType, guard, source } = transition;
  const event = 'delay' in transition ? `after ${String(transition.delay)}` : eventType || 'always';
  const hasRivals = transitionsOf(source).some((other) => other !== transition && other.eventType === eventType);
  const condition = guard ? String(guard) : hasRivals && 'else';
  return escaped(event) + (condition ? tinted(colours.guard, ` [${escaped(condition)}]`) : '');
}

/** A transition that stays in its state is a line in the state's box, which saves a loop. */
function staysPut({ source, target }: AnyTransitionDefinition): boolean {
  return !target || (target[0] === source && !isGroup(source));
}

function boxLines(node: AnyStateNode): string[] {
  const hooks = (['entry', 'exit'] as const).filter((hook) => actionsText(node[hook]) !== '');
  const staying = transitionsOf(node).filter(staysPut);
  const effect = ({ actions, target, reenter }: AnyTransitionDefinition): string =>
    actionsText(actions) +
    (reenter || (!target && actions.length === 0)
      ? tinted(colours.detail, reenter ? ' (re-enters)' : ' (ignored)')
      : '');
  return [
    ...hooks.map((hook) => tinted(colours.detail, hook) + actionsText(node[hook])),
    ...staying.map((transition) => triggerText(transition) + effect(transition)),
  ];
}

function stateStatements(node: AnyStateNode, arrows: readonly Arrow[]): string[] {
  const identity = node.parent ? `id="state:${node.path.join('.')}" class="state"` : 'class="chart"';
  const label = `label=${card(boxLines(node), node.key, isGroup(node) ? 'left' : 'center')}`;
  if (!isGroup(node)) return [`"${node.id}" [${identity} ${label} peripheries=${node.type === 'final' ? 2 : 1}]`];
  return [
    `subgraph "cluster ${node.id}" {`,
    `graph [${identity} ${label} labeljust=l margin=14 style="rounded,filled"]`,
    node.parent
      ? `graph [color="${colours.border}" fillcolor="${colours.group}"]`
      : `graph [color="${colours.paper}" fillcolor="${colours.paper}"]`,
    `"${node.id}" [class="initial" shape=point width=0.12 color="${colours.text}" fillcolor="${colours.text}"]`,
    ...childrenOf(node).flatMap((child) => stateStatements(child, arrows)),
    ...node.initial.target.map((first) => `"${node.id}" -> "${first.id}" [class="initial" ${border('lhead', first)}]`),
    ...arrows.filter((arrow) => isInward(arrow) && arrow.target.parent === node).flatMap(inwardStatements),
    '}',
  ];
}

/** One arrow for each pair of states, however many events take it. */
function arrowsFrom(source: AnyStateNode): Arrow[] {
  const leaving = transitionsOf(source).filter((transition) => !staysPut(transition));
  return [...new Set(leaving.flatMap(({ target }) => target ?? []))].map((target) => ({
    source,
    target,
    lines: leaving
      .filter((transition) => transition.target?.includes(target))
      .flatMap((transition) => [triggerText(transition), actionsText(transition.actions)].filter(Boolean)),
  }));
}

/** A group's own transition to a state inside it applies in all its states. Its arrow starts beside the target. */
function inwardStatements({ source, target, lines }: Arrow): string[] {
  const marker = `"${source.id} to ${target.id}"`;
  const heading = tinted(colours.detail, source.parent ? `anywhere in ${source.key}:` : 'in any state:');
  return [
    `${marker} [class="any" label=${card([heading, ...lines])} style="rounded,dashed"]`,
    `${marker} -> "${target.id}" [class="transition" style=dashed ${border('lhead', target)}]`,
  ];
}

/** Graphviz joins only nodes, so an arrow to or from a group is aimed at a node inside and cut at the border. */
function border(end: 'lhead' | 'ltail', node: AnyStateNode): string {
  return isGroup(node) ? `${end}="cluster ${node.id}"` : '';
}

/** An arrow back to an earlier group is laid out reversed, so that groups run down the page in the source's order. */
function arrowStatement({ source, target, lines }: Arrow): string {
  const isBack = source.parent !== target.parent && target.order < source.order;
  const [upper, lower] = isBack ? [target, source] : [source, target];
  const label = card(lines.map((line) => ` ${line} `));
  const ends = `${border('ltail', upper)} ${border('lhead', lower)} dir=${isBack ? 'back' : 'forward'}`;
  return `"${(descendantsOf(upper).at(-1) ?? upper).id}" -> "${lower.id}" [class="transition" label=${label} ${ends}]`;
}

export function drawChart({ id, root }: AnyStateMachine): string {
  const arrows = descendantsOf(root).flatMap(arrowsFrom);
  const between = arrows.filter((arrow) => !isInward(arrow));
  return draw(`The ${id} chart`, [
    layoutHints[id] ?? '',
    ...stateStatements(root, arrows),
    ...between.map(arrowStatement),
  ]);
}
