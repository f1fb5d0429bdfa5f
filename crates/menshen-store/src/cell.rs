//! The values that the store's queries take and give, in either database.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

use crate::Error;

#[derive(Clone, Debug)]
pub(crate) enum Cell<'a> {
    Null,
    Int(i64),
    Text(Cow<'a, str>),
}

pub(crate) type Cells = Vec<Cell<'static>>;

/// A column of JSON.
pub(crate) struct Json<T>(pub T);

pub(crate) trait ToCell {
    fn cell(&self) -> Cell<'_>;
}

impl ToCell for Cell<'_> {
    fn cell(&self) -> Cell<'_> {
        self.clone()
    }
}

impl ToCell for str {
    fn cell(&self) -> Cell<'_> {
        Cell::Text(self.into())
    }
}

impl ToCell for String {
    fn cell(&self) -> Cell<'_> {
        self.as_str().cell()
    }
}

impl ToCell for i64 {
    fn cell(&self) -> Cell<'_> {
        Cell::Int(*self)
    }
}

impl ToCell for u32 {
    fn cell(&self) -> Cell<'_> {
        Cell::Int((*self).into())
    }
}

impl<T: ToCell> ToCell for Option<T> {
    fn cell(&self) -> Cell<'_> {
        self.as_ref().map_or(Cell::Null, T::cell)
    }
}

impl<T: ToCell + ?Sized> ToCell for &T {
    fn cell(&self) -> Cell<'_> {
        T::cell(self)
    }
}

pub(crate) trait FromCell: Sized {
    fn from_cell(cell: Cell) -> Result<Self, Error>;
}

pub(crate) fn mistyped() -> Error {
    Error::Damaged(serde::de::Error::custom("a column has another type"))
}

impl FromCell for i64 {
    fn from_cell(cell: Cell) -> Result<Self, Error> {
        if let Cell::Int(number) = cell { Ok(number) } else { Err(mistyped()) }
    }
}

impl FromCell for String {
    fn from_cell(cell: Cell) -> Result<Self, Error> {
        if let Cell::Text(text) = cell { Ok(text.into_owned()) } else { Err(mistyped()) }
    }
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell) -> Result<Self, Error> {
        if let Cell::Null = cell { Ok(None) } else { T::from_cell(cell).map(Some) }
    }
}

impl<T: DeserializeOwned> FromCell for Json<T> {
    fn from_cell(cell: Cell) -> Result<Self, Error> {
        Ok(Self(serde_json::from_str(&String::from_cell(cell)?)?))
    }
}

/// What a statement's `?1`, `?2`… stand for.
pub(crate) trait Values {
    fn cells(&self) -> Vec<Cell<'_>>;
}

pub(crate) trait FromRow: Sized {
    fn from_row(row: Cells) -> Result<Self, Error>;
}

impl Values for () {
    fn cells(&self) -> Vec<Cell<'_>> {
        Vec::new()
    }
}

impl<T: ToCell> Values for [T; 1] {
    fn cells(&self) -> Vec<Cell<'_>> {
        self.iter().map(T::cell).collect()
    }
}

impl<T: ToCell> Values for &[T] {
    fn cells(&self) -> Vec<Cell<'_>> {
        self.iter().map(T::cell).collect()
    }
}

impl FromRow for Cells {
    fn from_row(row: Cells) -> Result<Self, Error> {
        Ok(row)
    }
}

macro_rules! tuples {
    ($(($($type:ident $index:tt),+))+) => {$(
        impl<$($type: ToCell),+> Values for ($($type,)+) {
            fn cells(&self) -> Vec<Cell<'_>> {
                vec![$(self.$index.cell()),+]
            }
        }

        impl<$($type: FromCell),+> FromRow for ($($type,)+) {
            fn from_row(row: Cells) -> Result<Self, Error> {
                let mut cells = row.into_iter();
                Ok(($($type::from_cell(cells.next().ok_or_else(mistyped)?)?,)+))
            }
        }
    )+};
}

tuples! {
    (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6) (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
