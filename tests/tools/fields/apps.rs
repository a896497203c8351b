// SPDX-License-Identifier: GPL-2.0

//! The inner loops of a ledger, a route planner, a game and a query. Usage: apps-rust ROUNDS

#[macro_use]
mod truth;

use std::collections::{HashMap, VecDeque};
use std::hint::black_box;
use std::sync::{Arc, Mutex};
use truth::{objects, Random};

const COUNT: usize = 2048;

#[derive(PartialEq, Eq, Hash)]
struct Key {
    branch: u32,
    number: u32,
}

#[derive(Default)]
struct Account {
    _owner: [u64; 4],
    balance: i64,
}

#[derive(Clone, Default)]
struct Town {
    roads: Vec<u32>,
    _name: [u64; 3],
    seen: usize,
}

#[derive(Clone, Default)]
struct Position {
    x: f32,
    y: f32,
    _trail: [f32; 6],
}

#[derive(Clone, Default)]
struct Velocity {
    _limits: [f32; 6],
    dx: f32,
    dy: f32,
}

#[derive(Clone)]
struct Row {
    id: u64,
    name: String,
    score: Option<f64>,
}

#[derive(Default)]
struct Stats {
    _buckets: [u64; 6],
    calls: u64,
}

#[derive(Default)]
struct Folder {
    size: u64,
    _name: [u64; 4],
    children: Vec<Folder>,
}

impl Folder {
    fn new(depth: u32) -> Self {
        let mut folder = Self::default();
        if depth > 0 {
            folder.children = (0..4).map(|_| Self::new(depth - 1)).collect();
            objects("Folder", folder.children.as_ptr(), 4);
        }
        folder
    }

    #[inline(never)]
    fn total(&self) -> u64 {
        self.size + self.children.iter().map(Self::total).sum::<u64>()
    }
}

fn key(index: usize) -> Key {
    let (branch, number) = (index as u32 % 16, index as u32);
    Key { branch, number }
}

#[inline(never)]
fn post(ledger: &mut HashMap<Key, Account>, random: &mut Random) -> i64 {
    for _ in 0..COUNT / 4 {
        ledger.entry(key(random.below(COUNT))).or_default().balance += 1;
    }
    let own = ledger.iter().filter(|(key, _)| key.branch == 3);
    own.map(|(_, account)| account.balance).sum()
}

#[inline(never)]
fn explore(towns: &mut [Town], stamp: usize) {
    let mut queue = VecDeque::from([0]);
    while let Some(at) = queue.pop_front() {
        if towns[at].seen != stamp {
            towns[at].seen = stamp;
            queue.extend(towns[at].roads.iter().map(|&to| to as usize));
        }
    }
}

#[inline(never)]
fn step(positions: &mut [Position], velocities: &[Velocity]) {
    for (position, velocity) in positions.iter_mut().zip(velocities) {
        position.x += velocity.dx;
        position.y += velocity.dy;
    }
}

#[inline(never)]
fn query(view: &mut [&Row], salt: usize) -> f64 {
    view[salt % 8 * (COUNT / 8)..][..COUNT / 8].sort_unstable_by_key(|row| row.id ^ salt as u64);
    let named = view.iter().filter(|row| !row.name.is_empty());
    named.filter_map(|row| row.score).sum()
}

#[inline(never)]
fn count_calls(all: &[Arc<Mutex<Stats>>]) {
    for stats in all {
        stats.lock().unwrap().calls += 1;
    }
}

fn main() {
    let rounds = truth::rounds();
    let mut random = Random(7);
    let (mut ledger, mut towns) = (HashMap::new(), vec![Town::default(); COUNT]);
    let mut positions = vec![Position::default(); COUNT];
    let velocities = vec![Velocity::default(); COUNT];
    let (mut rows, mut stats, root) = (Vec::new(), Vec::new(), Folder::new(5));
    for (i, town) in towns.iter_mut().enumerate() {
        ledger.insert(key(i), Account::default());
        town.roads = (0..3).map(|_| random.below(COUNT) as u32).collect();
        objects("-", town.roads.as_ptr(), 3);
        let (id, name, score) = (random.below(1 << 30) as u64, "name".into(), Some(1.0));
        rows.push(Row { id, name, score });
        let shared = Arc::new(Mutex::new(Stats::default()));
        objects("Mutex", &*shared, 1);
        objects("Stats", &*shared.lock().unwrap(), 1);
        stats.push(shared);
    }
    let mut view = Vec::from_iter(&rows);
    fields!(Key: branch, number);
    fields!(Account: balance);
    fields!(Town: roads, seen);
    fields!(Position: x, y);
    fields!(Velocity: dx, dy);
    fields!(Row: id, name, score);
    fields!(Stats: calls);
    fields!(Folder: size, children);
    println!("field Mutex|ArcInner.data inner|inner.*|futex|futex.* 0 4");
    println!("field Mutex|ArcInner.data poison|poison.* 4 1");
    truth::tell_control_bytes(&ledger);
    for (key, account) in &ledger {
        objects("Key", key, 1);
        objects("Account", account, 1);
    }
    objects("Town", towns.as_ptr(), COUNT);
    objects("Position", positions.as_ptr(), COUNT);
    objects("Velocity", velocities.as_ptr(), COUNT);
    objects("Row", rows.as_ptr(), COUNT);
    objects("-", stats.as_ptr(), COUNT);
    objects("-", view.as_ptr(), COUNT);
    objects("Folder", &root, 1);
    truth::container(&ledger);
    random.tell();

    truth::mark_time();
    for round in 0..rounds {
        black_box(post(&mut ledger, &mut random));
        explore(&mut towns, round + 1);
        step(black_box(&mut positions), &velocities);
        black_box(query(&mut view, random.below(1 << 30)) + black_box(&root).total() as f64);
        count_calls(&stats);
    }
    truth::mark_time();
}
