// SPDX-License-Identifier: GPL-2.0

//! Walks data through smart pointers, trait objects and iterator chains. Usage: idioms-rust ROUNDS

#[macro_use]
mod truth;

use std::cell::RefCell;
use std::collections::{BTreeMap, BinaryHeap};
use std::hint::black_box;
use std::rc::Rc;
use truth::{container, objects, Random};

const COUNT: usize = 2048;

#[derive(Default)]
struct Order {
    _note: [u64; 3],
    quantity: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Task {
    due: u64,
    id: u64,
    owner: u64,
}

#[derive(Default)]
struct Session {
    _token: [u64; 6],
    requests: u64,
}

struct Edge {
    to: u32,
    weight: f32,
}

#[derive(Clone, Default)]
struct Sample {
    time: u64,
    _unit: [u64; 5],
    value: f64,
}

#[derive(Clone, Default)]
struct Slot {
    key: u64,
    _label: [u64; 3],
    left: Option<u32>,
    right: Option<u32>,
}

trait Shape {
    fn area(&self) -> f64;
}

#[derive(Default)]
struct Circle {
    _colour: [u64; 5],
    radius: f64,
}

#[derive(Default)]
struct Square {
    side: f64,
    _colour: [u64; 7],
}

impl Shape for Circle {
    fn area(&self) -> f64 {
        3.0 * self.radius * self.radius
    }
}

impl Shape for Square {
    fn area(&self) -> f64 {
        self.side * self.side
    }
}

#[inline(never)]
fn depth(book: &BTreeMap<u64, Order>, random: &mut Random) -> u64 {
    let found = (0..COUNT / 4).filter_map(|_| book.get(&(random.below(COUNT) as u64)));
    found.chain(book.values()).map(|order| order.quantity).sum()
}

#[inline(never)]
fn schedule(tasks: &mut BinaryHeap<Task>, random: &mut Random) {
    for _ in 0..COUNT / 8 {
        let mut task = tasks.pop().unwrap();
        task.due -= random.below(COUNT) as u64;
        tasks.push(task);
    }
}

#[inline(never)]
fn serve(sessions: &[Rc<RefCell<Session>>]) {
    for session in sessions {
        session.borrow_mut().requests += 1;
    }
}

#[inline(never)]
fn spread(graph: &[Vec<Edge>], rank: &[f64]) -> f64 {
    let edges = graph.iter().flatten();
    edges.fold(0.0, |sum, e| {
        sum + rank[e.to as usize] * f64::from(e.weight)
    })
}

#[inline(never)]
fn slope(samples: &[Sample], random: &mut Random) -> f64 {
    let mut sum = 0.0;
    for _ in 0..COUNT / 8 {
        let time = random.below(COUNT) as u64;
        sum += samples[samples.partition_point(|sample| sample.time < time)].value;
    }
    let steps = samples.windows(2).map(|two| two[1].value - two[0].value);
    sum + steps.sum::<f64>()
}

#[inline(never)]
fn contains(arena: &[Slot], key: u64) -> bool {
    let mut at = Some(0);
    while let Some(slot) = at.map(|index: u32| &arena[index as usize]) {
        at = match key.cmp(&slot.key) {
            std::cmp::Ordering::Less => slot.left,
            std::cmp::Ordering::Equal => return true,
            std::cmp::Ordering::Greater => slot.right,
        };
    }
    false
}

fn boxed<T: Shape + Default + 'static>(name: &str) -> Box<dyn Shape> {
    let shape = Box::<T>::default();
    objects(name, &*shape, 1);
    shape
}

fn main() {
    let rounds = truth::rounds();
    let mut random = Random(1);
    let (mut book, mut tasks) = (BTreeMap::new(), BinaryHeap::new());
    let (mut sessions, mut graph, mut shapes) = (Vec::new(), Vec::new(), Vec::new());
    let mut samples = vec![Sample::default(); COUNT].into_boxed_slice();
    let (rank, mut arena) = (vec![1.0; COUNT], vec![Slot::default(); COUNT]);
    for i in 0..COUNT {
        let (id, owner, weight) = (i as u64, 0, 1.0);
        book.insert(id, Order::default());
        tasks.push(Task {
            due: !id,
            id,
            owner,
        });
        let session = Rc::new(RefCell::new(Session::default()));
        objects("RefCell", &*session, 1);
        objects("Session", session.as_ptr(), 1);
        sessions.push(session);
        let targets = (0..3).map(|_| random.below(COUNT) as u32);
        graph.push(Vec::from_iter(targets.map(|to| Edge { to, weight })));
        objects("Edge", graph[i].as_ptr(), 3);
        shapes.push(match random.below(2) {
            0 => boxed::<Circle>("Circle"),
            _ => boxed::<Square>("Square"),
        });
        samples[i].time = id;
        let child = |at: usize| (at < COUNT).then_some(at as u32);
        (arena[i].left, arena[i].right) = (child(2 * i + 1), child(2 * i + 2));
        arena[i].key = (2 * id + 3) << (id + 1).leading_zeros();
    }
    fields!(Order: quantity);
    fields!(Task: due, id, owner);
    fields!(Session: requests);
    fields!(Edge: to, weight);
    fields!(Sample: time, value);
    fields!(Slot: key, left, right);
    fields!(Circle: radius);
    fields!(Square: side);
    println!("field RefCell|RcInner.value borrow|borrow.* 0 8");
    println!("field Vec|RawVec|RawVecInner * 0 24\nfield Box * 0 16");
    truth::tell_btree_nodes(&book);
    book.values().for_each(|order| objects("Order", order, 1));
    objects("Task", tasks.as_slice().as_ptr(), COUNT);
    objects("-", sessions.as_ptr(), COUNT);
    objects("Vec", graph.as_ptr(), COUNT);
    objects("Box", shapes.as_ptr(), COUNT);
    objects("Sample", samples.as_ptr(), COUNT);
    objects("Slot", arena.as_ptr(), COUNT);
    objects("-", rank.as_ptr(), COUNT);
    container(&book);
    container(&tasks);
    random.tell();

    truth::mark_time();
    for _ in 0..rounds {
        black_box(depth(&book, &mut random));
        schedule(&mut tasks, &mut random);
        serve(&sessions);
        black_box(spread(&graph, &rank) + slope(&samples, &mut random));
        black_box(shapes.iter().map(|shape| shape.area()).sum::<f64>());
        for _ in 0..COUNT / 4 {
            black_box(contains(&arena, (random.below(1 << 30) as u64) << 34));
        }
    }
    truth::mark_time();
}
