package main

import (
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// This file is a shop's data layer in plain GORM. Nothing in it knows about shards.

// User is a customer.
type User struct {
	ID     int64
	Name   string `gorm:"size:40"`
	City   string `gorm:"size:40"`
	Orders []Order
}

// Order is one purchase.
type Order struct {
	ID       int64
	UserID   int64 `gorm:"index"`
	Cents    int64
	Paid     bool
	User     *User
	Items    []Item
	Payments []Payment
	Tags     []Tag `gorm:"many2many:order_tags"`
}

// Item is one line of an order.
type Item struct {
	ID       int64
	OrderID  int64  `gorm:"index"`
	Product  string `gorm:"size:40"`
	Quantity int64
}

// Payment is money received for an order.
type Payment struct {
	ID      int64
	OrderID int64 `gorm:"index"`
	Cents   int64
}

// Tag labels orders.
type Tag struct {
	ID   int64
	Name string `gorm:"size:20"`
}

// Figure is one line of a report.
type Figure struct {
	Name  string
	Value int64
}

type store struct{ db *gorm.DB }

// payDearest settles the n dearest unpaid orders.
func (s store) payDearest(n int) error {
	return s.db.Transaction(func(tx *gorm.DB) error {
		var orders []Order
		if err := tx.Clauses(clause.Locking{Strength: "UPDATE"}).Where("paid = ?", false).Order("cents DESC").Limit(n).Find(&orders).Error; err != nil {
			return err
		}
		for _, order := range orders {
			if err := tx.Create(&Payment{OrderID: order.ID, Cents: order.Cents}).Error; err != nil {
				return err
			}
		}
		return tx.Model(&orders).Update("paid", true).Error
	})
}

// page returns some orders, dearest first, and how many there are.
func (s store) page(number, size int) (orders []Order, total int64, err error) {
	err = s.db.Model(&Order{}).Count(&total).
		Joins("User").Preload("Items").Preload("Tags").Order("cents DESC").Offset((number - 1) * size).Limit(size).Find(&orders).Error
	return orders, total, err
}

func (s store) bestSellers() (figures []Figure, err error) {
	err = s.db.Model(&Item{}).Select("product AS name, sum(quantity) AS value").Group("product").Order("value DESC, name").Limit(3).Scan(&figures).Error
	return figures, err
}

func (s store) incomeByCity() (figures []Figure, err error) {
	err = s.db.Model(&Payment{}).Select("users.city AS name, sum(payments.cents) AS value").
		Joins("JOIN orders ON orders.id = payments.order_id").Joins("JOIN users ON users.id = orders.user_id").
		Group("users.city").Order("name").Scan(&figures).Error
	return figures, err
}

func (s store) usersWhoNeverPaid() (names []string, err error) {
	err = s.db.Model(&User{}).Where("id NOT IN (?)", s.db.Model(&Order{}).Select("user_id").Where("paid = ?", true)).Order("name").Pluck("name", &names).Error
	return names, err
}
