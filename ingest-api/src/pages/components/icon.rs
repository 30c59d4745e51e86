//! Icons: strokes on a grid of 24.

use maud::{Markup, Render, html};

/// An icon's SVG path.
pub struct Icon(&'static str);

impl Icon {
    pub const BIN: Self = Self("M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13M10 11v5M14 11v5");
    pub const CHART: Self = Self("M5 20v-7M12 20V4M19 20V9");
    pub const CODE: Self = Self("M8 7l-5 5 5 5M16 7l5 5-5 5");
    pub const COPY: Self = Self("M9 9h11v11H9zM5 15H4V4h11v1");
    pub const DOWNLOAD: Self = Self("M12 4v11M7 11l5 5 5-5M5 20h14");
    pub const FILE: Self = Self("M6 3h8l5 5v13H6zM14 3v5h5M9.5 13h6M9.5 17h4");
    pub const FLAG: Self = Self("M5 21V4h14l-3 4.5 3 4.5H5");
    pub const FLAME: Self = Self("M12 3c1 4 6 6 6 12a6 6 0 0 1-12 0c0-2 1-4 2-5 0 2 1 3 2 3 1-3 0-7 2-10z");
    pub const FORK: Self = Self("M6 3h8l5 5v13H6zM14 3v5h5M12.5 11.5v6M9.5 14.5h6");
    pub const HISTORY: Self = Self("M4 12a8 8 0 1 0 2.5-5.8L4 9M4 4v5h5M12 8v4l3 2");
    pub const LOCK: Self = Self("M6 11h12v9H6zM8.5 11V8a3.5 3.5 0 0 1 7 0v3");
    pub const PAUSE: Self = Self("M9 5v14M15 5v14");
    pub const PENCIL: Self = Self("M4 20l1-5L16 4l4 4L9 19zM14 6l4 4");
    pub const PERSON: Self = Self("M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM5 20c1-3 3-4.5 7-4.5s6 1.5 7 4.5");
    pub const PLAY: Self = Self("M7 5l12 7-12 7z");
    pub const SHARE: Self = Self("M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h2v2M20 14v2M14 20h2M20 20v0");
    pub const SLIDERS: Self = Self("M4 7h16M4 17h16M9 4v6M15 14v6");
    pub const TABLE: Self = Self("M4 5h16v14H4zM4 10h16M10 10v9");
    pub const TICK: Self = Self("M5 13l4 4L19 7");
    pub const WARNING: Self = Self("M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 8v5M12 16v0");
    pub const WRAP: Self = Self("M4 6h16M4 12h13a3 3 0 0 1 0 6h-4M15 16l-2 2 2 2M4 18h5");
}

impl Render for Icon {
    fn render(&self) -> Markup {
        html! { svg.icon viewBox="0 0 24 24" aria-hidden="true" { path d=(self.0) {} } }
    }
}
