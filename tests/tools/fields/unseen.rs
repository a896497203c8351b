// SPDX-License-Identifier: GPL-2.0

//! The inner loops of a calendar, a join, a mesh and a dictionary. Usage: unseen-rust ROUNDS

#[macro_use]
mod truth;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hint::black_box;
use std::rc::Rc;
use truth::{container, objects, Random};

const COUNT: usize = 2048;

#[derive(Default)]
struct Meeting {
    _room: [u64; 2],
    minutes: u32,
}

#[derive(Clone, Default)]
struct Sale {
    product: u64,
    _shop: [u64; 3],
    amount: f64,
}

#[derive(Default)]
struct Product {
    _name: [u64; 4],
    margin: f64,
}

#[derive(Clone, Default)]
struct Vertex {
    x: f32,
    y: f32,
    _normal: [f32; 6],
}

struct Face {
    corners: [usize; 3],
    area: f32,
}

#[derive(Default)]
struct Letter {
    next: [Option<Box<Letter>>; 4],
    words: u32,
}

struct Version {
    _note: [u64; 3],
    size: u64,
    parent: Option<Rc<Version>>,
}

#[derive(Clone, Default)]
struct Packet {
    _payload: [u64; 5],
    hops: u64,
}

#[inline(never)]
fn booked(calendar: &BTreeMap<u32, Meeting>, from: u32) -> u32 {
    calendar.range(from..from + 8).map(|(_, m)| m.minutes).sum()
}

#[inline(never)]
fn profit(sales: &[Sale], products: &HashMap<u64, Box<Product>>) -> f64 {
    let each = |sale: &Sale| Some(products.get(&sale.product)?.margin * sale.amount);
    sales.iter().step_by(3).rev().filter_map(each).sum()
}

#[inline(never)]
fn update_areas(faces: &mut [Face], vertices: &[Vertex]) {
    for face in faces {
        let [a, b, c] = face.corners.map(|corner| &vertices[corner]);
        face.area = (b.x - a.x) * (c.y - a.y) - (c.x - a.x) * (b.y - a.y);
    }
}

#[inline(never)]
fn prefixes(mut letter: &Letter, mut word: usize) -> u32 {
    let mut sum = 0;
    while let Some(next) = &letter.next[word % 4] {
        (letter, word) = (next, word / 4);
        sum += letter.words;
    }
    sum
}

#[inline(never)]
fn history(head: &Version) -> u64 {
    let versions = std::iter::successors(Some(head), |version| version.parent.as_deref());
    versions.map(|version| version.size).sum()
}

#[inline(never)]
fn forward(queue: &mut VecDeque<Packet>) {
    for index in 0..queue.len() {
        queue[index].hops += 1;
    }
}

fn main() {
    let rounds = truth::rounds();
    let mut random = Random(11);
    let (mut calendar, mut products) = (BTreeMap::new(), HashMap::new());
    let mut sales = vec![Sale::default(); COUNT];
    let (vertices, mut faces) = (vec![Vertex::default(); COUNT], Vec::new());
    let (mut letters, mut head) = (Letter::default(), None);
    let mut queue = VecDeque::from(vec![Packet::default(); COUNT]);
    for (i, sale) in sales.iter_mut().enumerate() {
        calendar.insert(i as u32, Meeting::default());
        products.insert(i as u64, Box::<Product>::default());
        sale.product = random.below(COUNT) as u64;
        let corners = [(); 3].map(|()| random.below(COUNT));
        faces.push(Face { corners, area: 0.0 });
        let (mut word, mut link) = (random.below(1 << 30), &mut letters.next[i % 4]);
        while let Some(letter) = link {
            (link, word) = (&mut letter.next[word % 4], word / 4);
        }
        objects("Letter", &**link.insert(Box::default()), 1);
        let (_note, size, parent) = ([0; 3], 1, head);
        let version = Rc::new(Version {
            _note,
            size,
            parent,
        });
        objects("Version", &*version, 1);
        head = Some(version);
    }
    fields!(Meeting: minutes);
    fields!(Sale: product, amount);
    fields!(Product: margin);
    fields!(Vertex: x, y);
    fields!(Face: corners, area);
    fields!(Letter: next, words);
    fields!(Version: size, parent);
    fields!(Packet: hops);
    println!("field ( 0 0 8\nfield ( 1|1.* 8 8");
    truth::tell_btree_nodes(&calendar);
    truth::tell_control_bytes(&products);
    calendar.values().for_each(|m| objects("Meeting", m, 1));
    for (key, product) in &products {
        objects("(", (key as *const u64).cast::<[u64; 2]>(), 1);
        objects("Product", &**product, 1);
    }
    objects("Sale", sales.as_ptr(), COUNT);
    objects("Vertex", vertices.as_ptr(), COUNT);
    objects("Face", faces.as_ptr(), COUNT);
    objects("Packet", &queue[0], COUNT);
    objects("Letter", &letters, 1);
    container(&calendar);
    container(&products);
    container(&queue);
    random.tell();

    truth::mark_time();
    for _ in 0..rounds {
        black_box(profit(&sales, &products) + history(head.as_ref().unwrap()) as f64);
        update_areas(black_box(&mut faces), &vertices);
        forward(&mut queue);
        for _ in 0..COUNT / 8 {
            black_box(booked(&calendar, random.below(COUNT) as u32));
            black_box(prefixes(&letters, random.below(1 << 30)));
        }
    }
    truth::mark_time();
}
