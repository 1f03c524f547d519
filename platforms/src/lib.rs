//! Descriptions of simulated machines: topologies, routing and timing models.
