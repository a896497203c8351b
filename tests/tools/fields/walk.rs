// SPDX-License-Identifier: GPL-2.0

//! Walks Rust's collections, and types of its own. Usage: walk-rust ROUNDS

#[macro_use]
mod truth;

use std::cell::Cell;
use std::collections::{HashMap, LinkedList, VecDeque};
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use truth::{container, mark_time, objects, Random};

const COUNT: usize = 3000;
const LOCAL: usize = 600;

#[derive(Default)]
struct Node {
    key: u64,
    _label: [u64; 5],
    weight: u32,
    next: Option<Box<Node>>,
}

#[derive(Default)]
struct Tree {
    key: u64,
    value: u64,
    left: Option<Box<Tree>>,
    right: Option<Box<Tree>>,
}

#[derive(Clone, Default)]
struct Point {
    x: f64,
    y: f64,
}

#[derive(Clone, Default)]
struct Particle {
    position: Point,
    _history: [f64; 6],
    mass: f64,
}

#[derive(Clone, Default)]
struct Vertex {
    _colour: [u64; 5],
    cost: u64,
    successor: u32,
}

#[derive(Default)]
struct Customer {
    _name: [u64; 6],
    visits: u64,
}

#[derive(Clone, Default)]
struct Event {
    _source: [u64; 6],
    time: u64,
}

struct Account {
    _notes: [u64; 8],
    balance: AtomicU64,
}

struct Counter {
    _unused: [u64; 10],
    hits: Cell<u64>,
}

static ACCOUNTS: [Account; COUNT] = [const {
    Account {
        _notes: [0; 8],
        balance: AtomicU64::new(0),
    }
}; COUNT];

thread_local! {
    static COUNTERS: [Counter; LOCAL] = const {
        [const { Counter { _unused: [0; 10], hits: Cell::new(0) } }; LOCAL]
    };
}

#[inline(never)]
fn sum_list(mut list: &Option<Box<Node>>) -> u64 {
    let mut sum = 0;
    while let Some(node) = list {
        sum += node.key * u64::from(node.weight);
        list = &node.next;
    }
    sum
}

#[inline(never)]
fn search(root: &Option<Box<Tree>>, random: &mut Random) -> u64 {
    let mut sum = 0;
    for _ in 0..COUNT / 4 {
        let (key, mut at) = (random.below(4 * COUNT) as u64, root);
        while let Some(tree) = at {
            if tree.key == key {
                sum += tree.value;
                break;
            }
            at = if key < tree.key {
                &tree.left
            } else {
                &tree.right
            };
        }
    }
    sum
}

#[inline(never)]
fn sum_tree(tree: &Tree) -> u64 {
    let below = |child: &Option<Box<Tree>>| child.as_deref().map_or(0, sum_tree);
    below(&tree.left) + tree.value + below(&tree.right)
}

#[inline(never)]
fn moment(particles: &[Particle]) -> u64 {
    let moments = particles
        .iter()
        .map(|p| p.mass * (p.position.x + p.position.y));
    moments.sum::<f64>() as u64
}

struct Graph {
    vertices: Vec<Vertex>,
}

impl Graph {
    #[inline(never)]
    fn tour(&self, mut at: usize) -> u64 {
        let mut sum = 0;
        for _ in 0..COUNT {
            sum += self.vertices[at].cost;
            at = self.vertices[at].successor as usize;
        }
        sum
    }
}

#[inline(never)]
fn visit(customers: &mut HashMap<u64, Customer>, random: &mut Random) -> u64 {
    for _ in 0..COUNT / 4 {
        if let Some(customer) = customers.get_mut(&(random.below(COUNT) as u64)) {
            customer.visits += 1;
        }
    }
    customers.values().map(|customer| customer.visits).sum()
}

#[inline(never)]
fn replay(queue: &VecDeque<Event>, log: &LinkedList<Event>) -> u64 {
    queue.iter().chain(log).map(|event| event.time).sum()
}

#[inline(never)]
fn settle(random: &mut Random) -> u64 {
    let mut sum = 0;
    for _ in 0..COUNT {
        sum += ACCOUNTS[random.below(COUNT)].balance.fetch_add(1, Relaxed);
        sum += COUNTERS.with(|counters| counters[random.below(LOCAL)].hits.replace(sum));
    }
    sum
}

/// The standard library keeps its own fields private, so they are found by what they hold.
fn tell_library(customers: &HashMap<u64, Customer>, log: &LinkedList<Event>) {
    // SAFETY: Each address below is of an aligned word within a node of the list.
    let word = |address: usize| unsafe { *(address as *const usize) };
    println!("field ( 0 0 8");
    for (key, customer) in customers {
        objects("(", key, 1);
        objects("Customer", customer, 1);
    }
    truth::tell_control_bytes(customers);

    // A node has two links before its element, and starts where a link to it points.
    let nodes = Vec::from_iter(log.iter().map(|event| event as *const _ as usize - 16));
    let next = [0, 8]
        .into_iter()
        .find(|at| word(nodes[0] + at) == nodes[1]);
    println!("field linked_list::Node next {} 8", next.unwrap());
    for (event, node) in log.iter().zip(nodes) {
        objects("Event", event, 1);
        objects("linked_list::Node", node as *const (Event, [usize; 2]), 1);
    }
}

fn main() {
    let rounds = truth::rounds();
    let mut random = Random(1);
    let (mut list, mut root) = (None, None::<Box<Tree>>);
    let mut particles = Vec::new();
    let mut graph = Graph {
        vertices: vec![Vertex::default(); COUNT],
    };
    let mut customers = HashMap::new();
    let queue = VecDeque::from(vec![Event::default(); COUNT]);
    let log = LinkedList::from_iter(queue.iter().cloned());
    for i in 0..COUNT {
        let mut node = Box::<Node>::default();
        node.next = list;
        objects("Node", &*node, 1);
        list = Some(node);

        let (key, mut link) = (random.below(4 * COUNT) as u64, &mut root);
        while let Some(tree) = link {
            link = if key < tree.key {
                &mut tree.left
            } else {
                &mut tree.right
            };
        }
        let tree = link.insert(Box::default());
        tree.key = key;
        objects("Tree", &**tree, 1);

        particles.push(Particle::default()); // site of Particle
        graph.vertices[i].successor = ((i + 1237) % COUNT) as u32;
        customers.insert(i as u64, Customer::default());
    }
    fields!(Node: key, weight, next);
    fields!(Tree: key, value, left, right);
    fields!(Particle: position.x, position.y, mass);
    fields!(Vertex: cost, successor);
    fields!(Customer: visits);
    fields!(Event: time);
    fields!(Account: balance);
    fields!(Counter: hits);
    objects("Particle", particles.as_ptr(), COUNT);
    objects("Vertex", graph.vertices.as_ptr(), COUNT);
    objects("Event", &queue[0], COUNT);
    objects("Account", ACCOUNTS.as_ptr(), COUNT);
    COUNTERS.with(|counters| objects("Counter", counters.as_ptr(), LOCAL));
    tell_library(&customers, &log);
    fields!(Graph: vertices);
    objects("Graph", &graph, 1);
    container(&list);
    container(&root);
    container(&particles);
    container(&customers);
    container(&queue);
    container(&log);
    random.tell();

    mark_time();
    for round in 0..rounds {
        black_box(sum_list(&list) + search(&root, &mut random) + sum_tree(root.as_ref().unwrap()));
        black_box(moment(black_box(&particles)) + graph.tour(round) + replay(&queue, &log));
        black_box(visit(&mut customers, &mut random) + settle(&mut random));
    }
    mark_time();
}
