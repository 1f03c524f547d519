//! A torus with dimension-order routing. Each host owns one cable a dimension, to its next neighbour.

use super::shape::{GATEWAY, Size, Walker, product};

#[derive(Debug)]
pub(crate) struct Torus {
    pub(crate) dimensions: Vec<u32>,
    pub(super) size: Size,
}

impl Torus {
    /// The torus, unless it is too large. No dimension may be zero.
    pub(crate) fn new(dimensions: &[u32]) -> Option<Torus> {
        let hosts = product(dimensions);
        let size = Size::new(hosts, 0.0, hosts * dimensions.len() as f64)?;
        Some(Torus { dimensions: dimensions.into(), size })
    }

    /// The gateway sits at the first host. Halfway round, the route goes upward, except from the
    /// middle to zero; that is SimGrid's rule.
    #[inline]
    pub(super) fn walk(&self, from: u32, to: u32, walker: &mut impl Walker) {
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

    pub(super) fn ends(&self, cable: u32) -> [u32; 2] {
        let count = self.dimensions.len() as u32;
        let (node, dimension) = (cable / count, (cable % count) as usize);
        let (stride, length) =
            (self.dimensions[..dimension].iter().product::<u32>(), self.dimensions[dimension]);
        let here = node / stride % length;
        [node, node - here * stride + (here + 1) % length * stride]
    }
}
