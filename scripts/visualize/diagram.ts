import type { AnyStateMachine, AnyStateNode, AnyTransitionDefinition } from 'xstate';
import { card, colours, draw, escaped, leftAligned, tinted } from './graphviz.js';

const childrenOf = (node: AnyStateNode): AnyStateNode[] => Object.values<AnyStateNode>(node.states);
const descendantsOf = (node: AnyStateNode): AnyStateNode[] => [node, ...childrenOf(node).flatMap(descendantsOf)];
const isGroup = (node: AnyStateNode): boolean => childrenOf(node).length > 0;
const isWithin = (node: AnyStateNode, group: AnyStateNode): boolean => descendantsOf(group).includes(node);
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
    actionsText(actions) + (reenter || (!target && actions.length === 0) ? tinted(colours.detail, reenter ? ' (re-enters)' : ' (ignored)') : '');
  return [
    ...hooks.map((hook) => tinted(colours.detail, hook) + actionsText(node[hook])),
    ...staying.map((transition) => triggerText(transition) + effect(transition)),
  ];
}

/** The transitions of a group that lead to a state inside it. They leave from a marker that stands for all its states. */
function inwardOf(group: AnyStateNode): AnyTransitionDefinition[] {
  return transitionsOf(group).filter(({ target }) => target?.[0] && isWithin(target[0], group));
}

function stateStatements(node: AnyStateNode): string[] {
  const identity = node.parent ? `id="state:${node.path.join('.')}" class="state"` : 'class="chart"';
  const label = `label=${card(node.key, boxLines(node))}`;
  if (!isGroup(node)) return [`"${node.id}" [${identity} ${label} peripheries=${node.type === 'final' ? 2 : 1}]`];
  const anyState = node.parent ? `any of ${node.key}` : 'any state';
  const marker = `class="any" label="${anyState}" fontsize=11 height=0.3 style="rounded,dashed"`;
  return [
    `subgraph "cluster ${node.id}" {`,
    `graph [${identity} ${label} labeljust=l margin=14 style="rounded,filled"]`,
    node.parent
      ? `graph [color="${colours.border}" fillcolor="${colours.group}"]`
      : `graph [color="${colours.paper}" fillcolor="${colours.paper}" margin=4]`,
    `"${node.id}" [class="initial" shape=point width=0.12 color="${colours.text}" fillcolor="${colours.text}"]`,
    ...(inwardOf(node).length > 0 ? [`"any ${node.id}" [${marker}]`] : []),
    ...childrenOf(node).flatMap(stateStatements),
    '}',
  ];
}

function lastLeafOf(node: AnyStateNode): AnyStateNode {
  return descendantsOf(node).at(-1) ?? node;
}

/** Graphviz joins only nodes, so an arrow to or from a group is aimed at a node inside and cut at the border. */
function edgeStatement(source: AnyStateNode, target: AnyStateNode, transitions: AnyTransitionDefinition[]): string {
  const isInward = isGroup(source) && isWithin(target, source);
  const lines = transitions.flatMap((transition) => {
    const [trigger, actions] = [triggerText(transition), actionsText(transition.actions)];
    return actions && transition.guard ? [trigger, actions] : [trigger + actions];
  });
  const attributes = [
    `class="transition" label=<${leftAligned(lines.map((line) => `&#160;${line}&#160;`))}>`,
    isGroup(source) && !isInward ? `ltail="cluster ${source.id}"` : '',
    isGroup(target) && !isWithin(source, target) ? `lhead="cluster ${target.id}"` : '',
    isInward ? 'style=dashed' : '',
  ];
  return `"${isInward ? `any ${source.id}` : lastLeafOf(source).id}" -> "${target.id}" [${attributes.join(' ')}]`;
}

/** One arrow for each pair of states, however many events take it. */
function edgeStatements(source: AnyStateNode): string[] {
  const byTarget = new Map<AnyStateNode, AnyTransitionDefinition[]>();
  for (const transition of transitionsOf(source).filter((transition) => !staysPut(transition))) {
    for (const target of transition.target ?? []) byTarget.set(target, [...(byTarget.get(target) ?? []), transition]);
  }
  const initial = isGroup(source) ? source.initial.target : [];
  return [
    ...initial.map((first) => {
      const border = isGroup(first) ? `lhead="cluster ${first.id}"` : '';
      return `"${source.id}" -> "${first.id}" [class="initial" weight=4 ${border}]`;
    }),
    ...[...byTarget].map(([target, transitions]) => edgeStatement(source, target, transitions)),
  ];
}

export function drawChart({ id, root }: AnyStateMachine): string {
  return draw(`The ${id} chart`, [...stateStatements(root), ...descendantsOf(root).flatMap(edgeStatements)]);
}
