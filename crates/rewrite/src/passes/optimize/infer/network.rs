//! Finds the voltages in a network of resistors, which is what each step of [`super::flow`] comes down to.
//!
//! Nodes are taken out one at a time. The resistors that met at a node are replaced by one between each pair of its
//! neighbours, and its current is shared among them. Taking the node with the fewest neighbours first keeps that cheap,
//! as control flow is mostly series and parallel. The order is worked out once, and serves every step.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

/// The node whose voltage is 0.
pub(super) const GROUND: u32 = 0;
/// Bounds the work for each arc, on average. Compiled code needs about three.
const MOST_PAIRS: usize = 64;

pub(super) struct Network {
    /// By arc, its resistor. Arcs between the same two nodes share one.
    arcs: Vec<u32>,
    resistors: usize,
    /// Each node in its turn, with the number of neighbours that it has by then.
    order: Vec<(u32, u32)>,
    /// Those neighbours, each with the resistor that leads there.
    neighbours: Vec<(u32, u32)>,
    /// The resistor between each two of them.
    pairs: Vec<u32>,
}

struct Wiring {
    resistors: FxHashMap<(u32, u32), u32>,
    /// By node. Those that have been taken out stay listed.
    neighbours: Vec<Vec<(u32, u32)>>,
    degrees: Vec<u32>,
}

impl Wiring {
    fn resistor(&mut self, one: u32, other: u32) -> u32 {
        let next = self.resistors.len() as u32;
        *self.resistors.entry((one.min(other), one.max(other))).or_insert_with(|| {
            for (node, neighbour) in [(one, other), (other, one)] {
                self.neighbours[node as usize].push((neighbour, next));
                self.degrees[node as usize] += 1;
            }
            next
        })
    }
}

impl Network {
    /// Each arc joins two different nodes. `None` if they are too tangled.
    pub fn new(nodes: u32, arcs: impl Iterator<Item = (u32, u32)>) -> Option<Self> {
        let (neighbours, degrees) = (vec![Vec::new(); nodes as usize], vec![0; nodes as usize]);
        let mut wiring = Wiring { resistors: FxHashMap::default(), neighbours, degrees };
        let arcs: Vec<u32> = arcs.map(|(one, other)| wiring.resistor(one, other)).collect();
        let mut queue: BinaryHeap<_> = (1..nodes).map(|node| Reverse((wiring.degrees[node as usize], node))).collect();
        let (mut order, mut neighbours, mut pairs) = (Vec::new(), Vec::new(), Vec::new());
        let mut is_out = vec![false; nodes as usize];
        while let Some(Reverse((degree, node))) = queue.pop() {
            if is_out[node as usize] || degree != wiring.degrees[node as usize] {
                continue;
            }
            if pairs.len() as u64 + u64::from(degree).pow(2) / 2 > (MOST_PAIRS * arcs.len()) as u64 {
                return None;
            }
            is_out[node as usize] = true;
            let mut around = std::mem::take(&mut wiring.neighbours[node as usize]);
            around.retain(|neighbour| !is_out[neighbour.0 as usize]);
            for (position, &(one, _)) in around.iter().enumerate() {
                pairs.extend(around[..position].iter().map(|&(other, _)| wiring.resistor(one, other)));
            }
            for &(neighbour, _) in around.iter().filter(|neighbour| neighbour.0 != GROUND) {
                wiring.degrees[neighbour as usize] -= 1;
                queue.push(Reverse((wiring.degrees[neighbour as usize], neighbour)));
            }
            order.push((node, degree));
            neighbours.append(&mut around);
        }
        Some(Self { arcs, resistors: wiring.resistors.len(), order, neighbours, pairs })
    }

    /// By node, given each arc's conductance and the current that is fed into each node.
    pub fn voltages(&self, by_arc: &[f64], mut currents: Vec<f64>) -> Vec<f64> {
        let mut conductances = vec![0.0; self.resistors];
        self.arcs.iter().zip(by_arc).for_each(|(&resistor, value)| conductances[resistor as usize] += value);
        let (mut start, mut pairs) = (0, self.pairs.iter());
        // Each node's voltage becomes its current, plus a weighted mean of its neighbours' voltages.
        for &(node, degree) in &self.order {
            let around = &self.neighbours[start..start + degree as usize];
            start += around.len();
            let total: f64 = around.iter().map(|neighbour| conductances[neighbour.1 as usize]).sum();
            let resistance = if total > 0.0 { 1.0 / total } else { 0.0 };
            currents[node as usize] *= resistance;
            for (position, &(neighbour, resistor)) in around.iter().enumerate() {
                let conductance = conductances[resistor as usize];
                currents[neighbour as usize] += conductance * currents[node as usize];
                for (&(_, other), &pair) in around[..position].iter().zip(&mut pairs) {
                    conductances[pair as usize] += conductance * conductances[other as usize];
                }
                conductances[resistor as usize] *= resistance;
            }
        }
        let mut voltages = currents;
        voltages[GROUND as usize] = 0.0;
        for &(node, degree) in self.order.iter().rev() {
            start -= degree as usize;
            for &(neighbour, resistor) in &self.neighbours[start..start + degree as usize] {
                voltages[node as usize] += conductances[resistor as usize] * voltages[neighbour as usize];
            }
        }
        voltages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_currents_at_each_node_add_up() {
        let mut random = fastrand::Rng::with_seed(20);
        for _ in 0..100 {
            let nodes = random.u32(2..40);
            let mut arcs: Vec<(u32, u32)> = (1..nodes).map(|node| (node, random.u32(..node))).collect();
            arcs.extend((0..nodes).map(|_| (random.u32(..nodes), random.u32(..nodes))).filter(|arc| arc.0 != arc.1));
            let conductances: Vec<f64> = arcs.iter().map(|_| 0.01 + 100.0 * random.f64()).collect();
            let mut currents: Vec<f64> = (0..nodes).map(|_| random.f64() - 0.5).collect();
            let voltages = Network::new(nodes, arcs.iter().copied()).unwrap().voltages(&conductances, currents.clone());
            for (&(from, to), conductance) in arcs.iter().zip(&conductances) {
                let current = conductance * (voltages[from as usize] - voltages[to as usize]);
                currents[from as usize] -= current;
                currents[to as usize] += current;
            }
            assert!(currents[1..].iter().all(|left| left.abs() < 1e-9), "{currents:?}");
        }
    }

    #[test]
    fn a_tangle_is_given_up() {
        let mut random = fastrand::Rng::with_seed(20);
        let arcs = (0..30_000).map(|_| (random.u32(..5000), random.u32(5000..10_000)));
        assert!(Network::new(10_000, arcs).is_none());
    }
}
