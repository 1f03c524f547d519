//! A torus with dimension-order routing. Each host owns one cable a dimension, to its next neighbour.

use maquette_text::Result;

use super::{GATEWAY, PITCH, Setting, Shape, Size, Walker, check_counts, joined, product};

#[derive(Debug)]
pub(super) struct Torus {
    dimensions: Vec<u32>,
    size: Size,
}

pub(super) fn build(dimensions: &[u32], _: &mut Setting<'_>) -> Result<Torus> {
    check_counts(dimensions)?;
    Torus::new(dimensions.into())
}

impl Torus {
    fn new(dimensions: Vec<u32>) -> Result<Torus> {
        let hosts = product(&dimensions);
        Ok(Torus { size: Size::new(hosts, 0.0, hosts * dimensions.len() as f64)?, dimensions })
    }
}

impl Shape for Torus {
    fn size(&self) -> Size {
        self.size
    }

    fn describe(&self) -> String {
        format!("{} torus", joined(self.dimensions.iter().copied(), " x "))
    }

    /// The gateway sits at the first host. Halfway round, the route goes upward, except from the
    /// middle to zero; that is SimGrid's rule.
    fn walk(&self, from: u32, to: u32, walker: &mut Walker<'_>) {
        let host = |end| if end == GATEWAY { 0 } else { end };
        let (mut node, count, mut stride) = (host(from), self.dimensions.len() as u32, 1);
        let (mut here_rest, mut there_rest) = (node, host(to));
        walker.node(node);
        for (dimension, &length) in (0..).zip(&self.dimensions) {
            let (mut here, there) = (here_rest % length, there_rest % length);
            let ahead = if there >= here { there - here } else { there + length - here };
            let up = ahead <= length / 2 && !(here == length / 2 && there == 0);
            while here != there {
                let next = match up {
                    true if here + 1 == length => 0,
                    true => here + 1,
                    false if here == 0 => length - 1,
                    false => here - 1,
                };
                let neighbour = node - here * stride + next * stride;
                walker.cable(if up { node } else { neighbour } * count + dimension, up);
                walker.node(neighbour);
                (node, here) = (neighbour, next);
            }
            (here_rest, there_rest, stride) = (here_rest / length, there_rest / length, stride * length);
        }
    }

    fn ends(&self, cable: u32) -> [u32; 2] {
        let count = self.dimensions.len() as u32;
        let (node, dimension) = (cable / count, (cable % count) as usize);
        let (stride, length) =
            (self.dimensions[..dimension].iter().product::<u32>(), self.dimensions[dimension]);
        let here = node / stride % length;
        [node, node - here * stride + (here + 1) % length * stride]
    }

    fn reduced(&self, most: u32) -> Option<Box<dyn Shape>> {
        let dimensions = self.dimensions.iter().take(6).map(|length| most.min(*length));
        Some(Box::new(Torus::new(dimensions.collect()).ok()?))
    }

    /// The third dimension recedes at a slant, and further ones repeat the whole.
    fn layout(&self, boxes: usize) -> Option<Vec<[f64; 2]>> {
        let depth = self.dimensions.get(2).map_or(1.0, |length| f64::from(*length));
        let cell = (0.85 * PITCH * depth).max(1.7 * PITCH);
        let mut steps = vec![[cell, 0.0], [0.0, cell], [0.85 * PITCH, -0.6 * PITCH]];
        let mut extent =
            [0, 1].map(|axis| cell * f64::from(self.dimensions.get(axis).map_or(1, |length| length + 1)));
        for (index, length) in self.dimensions.iter().enumerate().skip(3) {
            steps.push(if index % 2 == 1 { [extent[0], 20.0] } else { [20.0, extent[1]] });
            extent[1 - index % 2] *= f64::from(*length);
        }
        let place = |mut rest: u32| {
            let mut at = [0.0; 2];
            for (length, step) in self.dimensions.iter().zip(&steps) {
                at = [0, 1].map(|axis| at[axis] + f64::from(rest % length) * step[axis]);
                rest /= length;
            }
            at
        };
        Some((0..boxes as u32).map(place).collect())
    }
}
