//! What the program's reduction operators took, for algorithms that apply them otherwise than was recorded.

use serde::{Deserialize, Serialize};

use crate::action::Application;

/// The sums from which least squares give one operator's time as a + b · bytes, over all ranks and calls.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Trend {
    applications: f64,
    mean_vector: f64,
    mean_picos: f64,
    /// Of the operands' size with itself and with the time, both times the number of applications.
    covariances: [f64; 2],
    /// The bytes moved through main memory.
    drawn: f64,
}

impl Trend {
    /// Welford's update.
    pub(crate) fn add(&mut self, application: &Application) {
        let (vector, picos) = (application.vector as f64, application.picos as f64);
        let deviation = vector - self.mean_vector;
        self.applications += 1.0;
        self.mean_vector += deviation / self.applications;
        self.mean_picos += (picos - self.mean_picos) / self.applications;
        self.covariances[0] += deviation * (vector - self.mean_vector);
        self.covariances[1] += deviation * (picos - self.mean_picos);
        self.drawn += application.bytes as f64;
    }

    /// An application to operands of `vector` bytes, if the operator was ever applied. Time is taken to be
    /// in proportion to size unless several sizes show a fixed part.
    pub(crate) fn estimate(&self, vector: u64) -> Option<Application> {
        let share = vector as f64 / self.mean_vector;
        let slope = self.covariances[1] / self.covariances[0];
        let picos = match slope.max(0.0) * self.mean_vector {
            growing if slope.is_finite() && growing <= self.mean_picos => {
                self.mean_picos + growing * (share - 1.0)
            }
            _ => self.mean_picos * share,
        };
        let (picos, bytes) = (picos.round() as u64, (self.drawn / self.applications * share) as u64);
        (self.applications > 0.0).then(|| Application { vector, picos, bytes, counts: Vec::new() })
    }
}

#[test]
fn a_line_is_found_from_two_sizes_and_a_proportion_from_one() {
    let estimate = |samples: &[(u64, u64)], vector| {
        let mut trend = Trend::default();
        samples
            .iter()
            .for_each(|&(vector, picos)| trend.add(&Application { vector, picos, bytes: 0, counts: vec![] }));
        trend.estimate(vector).map(|it| it.picos)
    };
    assert_eq!(estimate(&[(10, 130), (30, 190), (10, 130)], 100), Some(100 + 3 * 100));
    assert_eq!(estimate(&[(10, 130), (10, 150)], 5), Some(70));
    assert_eq!(estimate(&[(10, 50), (30, 50)], 1000), Some(50));
    assert_eq!(estimate(&[], 8), None);
}
